"""Which indices fit every table that an input looks up."""

from collections.abc import Iterable

from placement.model.feeding.context import Context
from placement.model.feeding.flow import COMPUTED, Use
from placement.model.protos import attribute

# For an operand that holds indices: the operand that it indexes, and along which axis. With
# None, the node's `axis` says.
_TABLES: dict[tuple[str, int], tuple[int, int | None]] = {
    ("Gather", 1): (0, None),
    ("GatherElements", 1): (0, None),
    ("Scatter", 1): (0, None),
    ("ScatterElements", 1): (0, None),
    ("GatherBlockQuantized", 1): (0, 0),
    ("ArrayFeatureExtractor", 1): (0, -1),
    ("EmbedLayerNormalization", 0): (2, 0),
    ("EmbedLayerNormalization", 1): (4, 0),
    ("EmbedLayerNormalization", 8): (3, 0),
    ("QEmbedLayerNormalization", 0): (2, 0),
    ("QEmbedLayerNormalization", 1): (4, 0),
    ("NegativeLogLikelihoodLoss", 1): (0, 1),
    ("SoftmaxCrossEntropyLoss", 1): (0, 1),
    ("RotaryEmbedding", 1): (2, 0),
    ("RotaryEmbedding", 3): (1, 0),
    ("GroupQueryAttention", 9): (7, 0),
}
_ONLY_ZERO = {("GatherND", 1), ("ScatterND", 1), ("MaxUnpool", 1), ("RoiAlign", 2)}


def is_index(use: Use) -> bool:
    operand = use.step.op, use.position
    return operand in _TABLES or operand in _ONLY_ZERO or operand == ("OneHot", 0)


def valid_indices(context: Context, uses: Iterable[Use], count: int) -> range | None:
    """None if the values index nothing, or only after arithmetic."""
    lookups = [use for use in uses if use.route != COMPUTED and is_index(use)]
    if not lookups:
        return None
    stop = max(min(_rows(context, use, count) - use.offset for use in lookups), 1)
    start = max(0, *(-use.offset for use in lookups))
    return range(min(start, stop - 1), stop)


def _rows(context: Context, use: Use, count: int) -> int:
    step = use.step
    if step.op == "OneHot":
        depth = context.flow.value(step.input(1))
        return 1 if depth is None else int(depth.max(initial=1))
    # A lone position is where a whole sequence starts, so it must leave room.
    lone = count == 1 and step.op == "RotaryEmbedding"
    if lone or step.node is None or (step.op, use.position) in _ONLY_ZERO:
        return 1
    table, axis = _TABLES[step.op, use.position]
    axis = attribute(step.node, "axis", 0) if axis is None else axis
    return context.size(step.input(table), axis) or 1
