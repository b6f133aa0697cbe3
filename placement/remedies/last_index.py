"""ArgMax or ArgMin with select_last_index, from the form that selects the first.

The first index gives the best value, and the last index is the highest position that equals it.
Reversing the axis would be shorter, but gives another answer than ORT's for a row that starts or
ends with NaN.
"""

import numpy as np

from placement.model.protos import attribute
from placement.remedies.editor import Refusal, Replacement

_WHOLE_FLOATS = 2**24
DONE = "Rewrote {nodes} without select_last_index"


def rewrite(new: Replacement) -> None:
    node, data = new.node, new.node.input[0]
    if not attribute(node, "select_last_index", 0):
        raise Refusal("it does not select the last index")
    axis = attribute(node, "axis", 0)
    length = new.scope.info(data).size(axis)
    dtype = np.float32 if length is not None and length <= _WHOLE_FLOATS else np.float64

    first = new.like(node, node.op_type, data, keepdims=1, select_last_index=None)
    is_best = new.op("Equal", data, new.op("GatherElements", data, first, axis=axis))
    marked = new.op("Where", is_best, new.positions(data, axis, dtype), new.constant(0, dtype))
    new.last("ArgMax", marked, axis=axis, keepdims=attribute(node, "keepdims", 1))
