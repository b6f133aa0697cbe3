"""STFT of a real signal as a strided Conv, whose filters are the windowed Fourier basis.

It needs a constant step, window and frame length. The two are the same sum, but they round
differently: ORT's own float STFT of 400 points is further than 1e-5 from the true one.
"""

import numpy as np

from placement.model.protos import Array, attribute
from placement.remedies.editor import Refusal, Replacement

# The filters grow with the square of this: 4,096 points take 67 MB.
_MOST_POINTS = 4096
DONE = "Rewrote {nodes} as a convolution"


def rewrite(new: Replacement) -> None:
    signal = new.node.input[0]
    rank, dtype = new.scope.rank(signal), new.scope.dtype(signal)
    if rank != 2 and new.scope.info(signal).size(2) != 1:
        raise Refusal("its signal is not known to be real")
    step = int(_constant(new, 1, "step").item())
    if new.site.input(2):
        window = _constant(new, 2, "window").astype(np.float64)
    else:
        window = np.ones(int(_constant(new, 3, "frame length").item()))
    points = len(window)
    if points > _MOST_POINTS:
        raise Refusal(f"a frame of {points:,} points needs too large a filter")
    bins = points // 2 + 1 if attribute(new.node, "onesided", 1) else points

    basis = np.fft.fft(np.diag(window), axis=0)[:bins]
    filters = np.stack([basis.real, basis.imag], axis=1).reshape(2 * bins, 1, points)
    if rank == 2:
        channel = new.with_axes("Unsqueeze", signal, [1])
    else:
        channel = new.op("Transpose", signal, perm=[0, 2, 1])
    frames = new.op("Conv", channel, new.constant(filters, dtype), strides=[step])
    new.last("Reshape", new.op("Transpose", frames, perm=[0, 2, 1]), new.constant([0, 0, bins, 2]))


def _constant(new: Replacement, position: int, what: str) -> Array:
    value = new.editor.constant(new.scope, new.site.input(position))
    if value is None:
        raise Refusal(f"its {what} is not a constant")
    return value
