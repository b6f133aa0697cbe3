"""Hardmax as "this position is the ArgMax".

ArgMax refuses an empty axis, so it gets one more element, -inf, which never comes first. For a row
with NaN there is no result to match: ORT's own changes with the row's address in memory.
"""

import numpy as np

from placement.model.protos import attribute
from placement.remedies.editor import Refusal, Replacement

DONE = "Rewrote {nodes} with ArgMax"


def rewrite(new: Replacement) -> None:
    new.need_opset(11)
    data, flattens = new.node.input[0], new.editor.opset < 13
    rank = new.scope.rank(data)
    axis = attribute(new.node, "axis", 1 if flattens else -1) % rank
    if flattens and axis != rank - 1:
        raise Refusal("before opset 13 it works on several axes at once")
    pads = [0] * rank + [int(at == axis) for at in range(rank)]
    padded = new.op("Pad", data, new.constant(pads), new.constant(-np.inf, new.scope.dtype(data)))
    best = new.op("ArgMax", padded, axis=axis, keepdims=1)
    is_best = new.op("Equal", new.positions(data, axis, np.int64), best)
    new.last("Cast", is_best, to=new.scope.info(data).elem_type)
