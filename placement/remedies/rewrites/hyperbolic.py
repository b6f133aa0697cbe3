"""Hyperbolic functions and their inverses, by identities that neither cancel nor overflow."""

import math

import numpy as np

from placement.remedies.replacement import Replacement, Tensor
from placement.remedies.rewrites import rewrite


@rewrite("Cosh", "with Exp", in_float=True, ulps=5)
def cosh(new: Replacement, x: Tensor) -> Tensor:
    return _cosh(new, x)


@rewrite("Sinh", "with Tanh and Exp", in_float=True, ulps=8)
def sinh(new: Replacement, x: Tensor) -> Tensor:
    """The difference of two Exps would lose small values."""
    return _unless_tiny(new, x, new.Tanh(x) * _cosh(new, x))


@rewrite("Asinh", "with Log", in_float=True, ulps=5)
def asinh(new: Replacement, x: Tensor) -> Tensor:
    size = abs(x)
    square = size * size
    near = _log1p(new, size + square / (1 + new.Sqrt(1 + square)))
    y = _unless_huge(new, size, near)
    return _unless_tiny(new, x, new.Where(x < 0, -y, y))


@rewrite("Acosh", "with Log", in_float=True, ulps=5)
def acosh(new: Replacement, x: Tensor) -> Tensor:
    excess = x - 1
    return _unless_huge(new, x, _log1p(new, excess + new.Sqrt(excess) * new.Sqrt(x + 1)))


@rewrite("Atanh", "with Log", in_float=True, ulps=5)
def atanh(new: Replacement, x: Tensor) -> Tensor:
    size = abs(x)
    y = _log1p(new, (size + size) / (1 - size))
    return _unless_tiny(new, x, y * new.Where(x < 0, -0.5, new.constant(0.5, x.dtype)))


def _cosh(new: Replacement, x: Tensor) -> Tensor:
    """Exp(x) overflows a little before cosh does, so this squares Exp(x / 2)."""
    root = new.Exp(abs(x) * 0.5)
    return root * 0.5 * root + 0.5 / root / root


def _log1p(new: Replacement, x: Tensor) -> Tensor:
    """log(1 + x), with what the sum rounded away added back. The clip keeps inf - inf out."""
    finite = new.Clip(x, None, 1 / np.finfo(x.dtype).eps)
    total = 1 + finite
    return new.Log(1 + x) + (finite - (total - 1)) / total


def _unless_tiny(new: Replacement, x: Tensor, y: Tensor) -> Tensor:
    """An odd function is x itself near zero. ORT's Where keeps -0 only as its last input."""
    return new.Where(abs(x) > np.finfo(x.dtype).eps, y, x)


def _unless_huge(new: Replacement, x: Tensor, y: Tensor) -> Tensor:
    """Both inverses tend to log(2x), which they reach long before x squared overflows."""
    return new.Where(x > np.finfo(x.dtype).eps ** -0.5, new.Log(x) + math.log(2), y)
