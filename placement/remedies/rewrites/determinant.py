"""The determinant of a small matrix, as a sum over permutations."""

import itertools

import numpy as np

from placement.remedies.replacement import Replacement, Tensor
from placement.remedies.rewrites import rewrite

_LARGEST = 4  # 24 terms. The sum grows as n!, and cancels ever more.


@rewrite("Det", "as a sum of products", in_float=True)
def small_det(new: Replacement, x: Tensor) -> Tensor:
    """Its error is within 1e-6 of the product of the rows' lengths, as an LU factorisation's is.

    Each row is first divided by its largest value, or terms that cancel could overflow.
    """
    n = x.shape[-1] or x.shape[-2] or 0
    new.require(
        0 < n <= _LARGEST, f"its matrices are not of a fixed size up to {_LARGEST}x{_LARGEST}"
    )
    orders = list(itertools.permutations(range(n)))
    signs = [np.linalg.det(np.eye(n)[list(order)]) for order in orders]
    limits = np.finfo(x.dtype)
    scales = new.Clip(new.ReduceMax(abs(x), axes=[-1]), limits.tiny, limits.max)
    batch = [0] * (x.rank - 2)
    cells = (x / scales).reshape(*batch, n * n)
    # Not ReduceProd, which fewer providers have.
    terms = new.constant(signs, x.dtype)
    for row, columns in enumerate(np.transpose(orders)):
        terms = terms * new.Gather(cells, columns + n * row, axis=-1)
    y = new.ReduceSum(terms, axes=[x.rank - 2], keepdims=0)
    scales = scales.reshape(*batch, n)
    for row in range(n):
        y = y * new.Gather(scales, row, axis=-1)
    return y
