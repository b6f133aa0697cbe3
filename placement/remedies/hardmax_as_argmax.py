"""Hardmax as "this position is the ArgMax".

ArgMax refuses an empty axis, so it gets one more element, -inf, which never comes first. ORT
gives no 1 to a row whose pick is NaN. Before opset 13, a row is all the axes from `axis` on.
"""

import numpy as np

from placement.model.protos import attribute
from placement.remedies.draft import Case, Draft, Rewrite
from placement.render.text import plural


def apply(draft: Draft, case: Case) -> str:
    count = draft.rewrite_each(draft.targets(case), _rewrite)
    return f"Rewrote {plural(count, 'Hardmax node')} with ArgMax"


def _rewrite(new: Rewrite) -> None:
    new.need_opset(11)
    data = new.node.input[0]
    if new.draft.opset >= 13:
        _mark_best(new, data, new.scope.rank(data), attribute(new.node, "axis", -1))
        new.end_here()
    else:
        rows = new.op("Flatten", data, axis=attribute(new.node, "axis", 1))
        new.last("Reshape", _mark_best(new, rows, 2, -1), new.op("Shape", data))


def _mark_best(new: Rewrite, rows: str, rank: int, axis: int) -> str:
    data = new.node.input[0]
    pads = [0] * rank + [int(at == axis % rank) for at in range(rank)]
    padded = new.op("Pad", rows, new.constant(pads), new.constant(-np.inf, new.scope.dtype(data)))
    best = new.op("ArgMax", padded, axis=axis, keepdims=1)
    is_best = new.op("Equal", new.positions(rows, axis, np.int64), best)
    marked = new.op("And", is_best, new.op("Equal", rows, rows))
    return new.op("Cast", marked, to=new.scope.fact(data).elem_type)
