"""Chooses values for a generated input that every operator which uses it will accept."""

from collections.abc import Sequence

import numpy as np
from onnx import TensorProto

from placement.model.feeding import roles
from placement.model.feeding.context import Context, Fill
from placement.model.feeding.convert import is_real
from placement.model.feeding.dims import OTHER
from placement.model.feeding.flow import COMPUTED, EXACT, Use
from placement.model.feeding.parameters import parameter_fill
from placement.model.feeding.slots import Slot
from placement.model.protos import Array, attribute, numpy_type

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
_DIVISORS = {("Div", 1), ("Mod", 1), ("Reciprocal", 0), ("QuantizeLinear", 1)}
_FACTORS = {("Mul", 0), ("Mul", 1), ("Pow", 1), ("DequantizeLinear", 1)}
# An input this small is a handful of settings and not data.
_FEW = 16
_WORDS = ("alpha", "beta", "gamma", "delta")


def choose_fill(context: Context, slot: Slot) -> Fill:
    if slot.elem_type == TensorProto.STRING:
        return Fill("words")
    flow = context.flow
    count = context.count(slot.name)
    uses = [use for use in flow.uses(slot.name) if use.route != COMPUTED]
    real = is_real(slot.elem_type)
    if use := roles.length_use(flow, slot):
        length = _length(context, slot, use)
        return Fill(f"lengths of {length}", [length])
    if indices := _indices(context, uses, count):
        return indices
    for use in uses:
        if (count <= _FEW or use.route == EXACT) and (fill := parameter_fill(context, use, count)):
            return fill
    if slot.elem_type == TensorProto.BOOL and context.sizes.past == 0:
        if any(use.step.op == "If" for use in uses):
            return Fill("false, since the past is empty", [0])
    if slot.elem_type == TensorProto.BOOL:
        return Fill("true", [1])
    if roles.is_mask(flow, slot):
        return Fill("a mask of ones", [1])
    operands = {(use.step.op, use.position) for use in uses}
    if real and count <= _FEW and operands & (_DIVISORS | _FACTORS):
        return Fill("scales of 1", [1])
    if real and operands & _DIVISORS:
        return Fill("random divisors from 0.5 to 1.5", between=(0.5, 1.5))
    if real:
        return Fill("random from 0 to 1", between=(0, 1))
    if slot.elem_type == TensorProto.UINT8 and count > _FEW and not operands & _DIVISORS:
        return Fill("random bytes", between=(0, 256))
    return Fill("ones", [1])


def generate(fill: Fill, slot: Slot, shape: Sequence[int], random: np.random.Generator) -> Array:
    dtype = numpy_type(slot.elem_type)
    assert dtype is not None
    if fill.values is not None:
        values = np.array(fill.values)
        if dtype.kind in "iu":
            values = values.clip(max=min(np.iinfo(dtype).max, 2**31 - 1))
        return spread(values.astype(dtype), shape)
    if fill.between is None:
        return spread(np.array(_WORDS, dtype=object), shape)
    low, high = fill.between
    array = np.empty(shape, dtype)
    flat = array.reshape(-1)
    whole = isinstance(high, int) and (high > 1 or not is_real(slot.elem_type))
    # In pieces, so that a large input is not first made in a wider type.
    for start in range(0, flat.size, 1 << 20):
        piece = flat[start : start + (1 << 20)]
        if whole:
            piece[:] = random.integers(int(low), int(high), piece.size)
        else:
            piece[:] = low + (high - low) * random.random(piece.size, np.float32)
    return array


def spread(values: Array, shape: Sequence[int]) -> Array:
    """The values, repeated as needed to fill the shape."""
    if values.size == 1:
        return np.full(shape, values[0], values.dtype)
    return np.resize(values, tuple(shape))


def _indices(context: Context, uses: Sequence[Use], count: int) -> Fill | None:
    bounds = []
    for use in uses:
        step = use.step
        if (step.op, use.position) == ("GatherND", 1):
            bounds.append(1)
        elif (step.op, use.position) == ("OneHot", 0):
            depth = context.flow.value(step.input(1))
            bounds.append(int(depth.max(initial=1)) if depth is not None else 1)
        elif (step.op, use.position) in _TABLES and step.node is not None:
            table, axis = _TABLES[step.op, use.position]
            axis = attribute(step.node, "axis", 0) if axis is None else axis
            # A lone position is where a whole sequence starts, so it must leave room.
            lone = count == 1 and step.op == "RotaryEmbedding"
            rows = 1 if lone else context.size(step.input(table), axis) or 1
            bounds.append(rows - max(use.offset, 0))
    if not bounds:
        return None
    low = max(-min(use.offset for use in uses), 0)
    if min(bounds) <= low + 1:
        return Fill(f"indices of {low}", [low])
    return Fill(f"indices below {min(bounds)}", between=(low, min(bounds)))


def _length(context: Context, slot: Slot, use: Use) -> int:
    """The size of the sequence that the input gives the lengths of."""
    step, sizes = use.step, context.sizes
    direct = step.op not in roles.COMPARISONS
    if direct and step.node is not None and use.route != COMPUTED:
        axis = attribute(step.node, "time_axis", attribute(step.node, "layout", 0))
        source = step.inputs[0]
        if "Attention" in step.op:
            source, axis = step.inputs[use.position == 6], -2
        if size := context.size(source, axis):
            return size
    other = step.inputs[0] if direct else step.input(1 - use.position)
    sources = set(context.flow.ancestors([other]))
    # Lengths usually follow their sequence among the inputs.
    here = sizes.slots.index(slot)
    nearest = [*reversed(sizes.slots[:here]), *sizes.slots[here + 1 :]]
    nearest.sort(key=lambda candidate: candidate.name not in sources)
    for candidate in nearest:
        if len(candidate.shape or ()) > 1 and (axes := sizes.open_axes(candidate)):
            return sizes.shapes[candidate.name][axes[0]]
    fixed = [size for size in context.shape(other) if isinstance(size, int)]
    if use.route != COMPUTED and max(fixed, default=0) > 1:
        return max(fixed)
    shapes = (sizes.shapes[candidate.name] for candidate in nearest)
    return next((shape[1] for shape in shapes if len(shape) > 1), OTHER)
