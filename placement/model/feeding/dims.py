"""Gives every open dimension a size: the user's, one that the graph dictates, or a default."""

import ast
import math
import operator
import re
from collections.abc import Callable, Iterator, Mapping, Sequence

from placement.errors import PlacementError
from placement.model.feeding import roles
from placement.model.feeding.flow import EXACT, Flow
from placement.model.feeding.slots import Slot, no_such
from placement.model.protos import attribute, format_shape
from placement.record import Dimension

BATCH, PAST, IMAGE_SIDE, OTHER = 1, 0, 224, 16

Axis = tuple[str, int]  # an input's name, and which of its dimensions
# Names that exporters number through, so that equal dimensions don't share one.
_NUMBERED = re.compile(r"unk__\d+|.*DynamicDimension\.\d+|.*_dynamic_axes_\d+|.*_dim_?\d+")
_OPERATORS: dict[type[ast.operator], Callable[[int, int], int]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.floordiv,
    ast.FloorDiv: operator.floordiv,
}


class Sizes:
    """Shapes for the inputs. Tell it what the user said, then call `complete`."""

    def __init__(self, slots: Sequence[Slot], flow: Flow, dims: Mapping[str, int]) -> None:
        self.slots = slots
        self.flow = flow
        self.dims = dims
        self.symbols = dict(dims)
        self.shapes: dict[str, list[int]] = {}
        self.past: int | None = None  # the cache's length, if the model has one
        self._stated: list[Slot] = []
        self._axes: dict[str, list[Axis]] = {}
        for slot in slots:
            for at, dim in enumerate(slot.shape or ()):
                if isinstance(dim, str):
                    self._axes.setdefault(dim, []).append((slot.name, at))
        self._by_name = {slot.name: slot for slot in slots}
        self._caches = {
            (slot.name, axis)
            for slot in slots
            if (axis := roles.past_axis(flow, slot)) is not None
        }
        self._check_dims()

    def state(self, slot: Slot, shape: Sequence[int], flag: str) -> None:
        """Take an input's whole shape from the user, and with it the sizes of its symbols."""
        problem = f"{flag}: {slot.name!r} has shape {format_shape(shape)}"
        if any(size < 0 for size in shape):
            raise PlacementError(f"{problem}, and sizes can't be negative")
        if self.shapes.setdefault(slot.name, list(shape)) != list(shape):
            raise PlacementError(f"{problem}, not {format_shape(self.shapes[slot.name])} as given")
        check_shape(slot, shape, flag)
        for dim, size in zip(slot.shape or (), shape, strict=False):
            if isinstance(dim, str):
                if self.dims.get(dim, size) != size:
                    raise PlacementError(f"{problem}, but --dim sets {dim} to {self.dims[dim]}")
                self.symbols.setdefault(dim, size)
        self._stated.append(slot)

    def fit(self, slot: Slot, count: int) -> None:
        """Size the input's last open dimension so that it holds this many values."""
        if slot.name in self.shapes:
            return
        declared = slot.shape if slot.shape is not None else [None]
        sizes = [self.symbols.get(dim) if isinstance(dim, str) else dim for dim in declared]
        rest = math.prod(size for size in sizes if size is not None)
        if None in sizes and rest and count % rest == 0:
            shape = [BATCH if size is None else size for size in sizes]
            shape[len(sizes) - 1 - sizes[::-1].index(None)] = count // rest
            self.state(slot, shape, f"--value {slot.name}")

    def complete(self) -> None:
        # A mask's length follows from the cache's and the tokens', so masks come last.
        masks = [slot for slot in self.slots if self._spans_the_past(slot)]
        for slot in self.slots:
            if slot not in masks:
                self._complete(slot)
        self.past = max((self.shapes[name][axis] for name, axis in self._caches), default=None)
        total = (self.past or 0) + self.new_tokens(masks)
        for slot in masks:
            self._complete(slot, last=total)

    def new_tokens(self, masks: Sequence[Slot] = ()) -> int:
        """A decoder's sequence length: that of the first input that is neither cache nor mask."""
        caches = {name for name, _ in self._caches}
        others = [slot for slot in self.slots if slot.name not in caches and slot not in masks]
        others.sort(key=lambda slot: not self._feeds_cache(slot))
        shapes = (self.shapes[slot.name] for slot in others)
        return next((shape[1] for shape in shapes if len(shape) in (2, 3)), OTHER)

    def open_axes(self, slot: Slot) -> list[int]:
        """The dimensions, apart from the batch, that the model leaves open."""
        return [
            at
            for at, dim in enumerate(slot.shape or ())
            if not isinstance(dim, int) and not self._is_batch(slot, at)
        ]

    def _feeds_cache(self, slot: Slot) -> bool:
        return any(
            use.step.op == "Gather" and use.position == 1 for use in self.flow.uses(slot.name)
        )

    def _check_dims(self) -> None:
        known = {name: None for dim in self._axes for name in (dim, *_identifiers(dim))}
        for name, size in self.dims.items():
            if name not in known:
                hint = "" if known else "; use --shape NAME:1x3x224x224 for unnamed ones"
                problem = no_such("input dimension", name, known)
                raise PlacementError(f"--dim {name}={size}: {problem}{hint}")
            if size < 0:
                raise PlacementError(f"--dim {name}={size}: sizes can't be negative")

    def _spans_the_past(self, slot: Slot) -> bool:
        if not self._caches or not slot.shape or isinstance(last := slot.shape[-1], int):
            return False
        if last is not None and (last in self.symbols or len(self._axes[last]) > 1):
            return False
        if last is not None and re.search("past|total", last, re.IGNORECASE):
            return (slot.name, len(slot.shape) - 1) not in self._caches
        return "enc" not in (last or "").lower() and roles.is_mask(self.flow, slot)

    def _complete(self, slot: Slot, last: int | None = None) -> None:
        if slot.name in self.shapes:
            return
        if slot.shape is None:
            self.shapes[slot.name] = self._unranked(slot)
            return
        shape = []
        for at, dim in enumerate(slot.shape):
            if isinstance(dim, int):
                size = dim
            elif dim in self.symbols:
                size = self.symbols[dim]
            elif last is not None and at == len(slot.shape) - 1:
                size = last
            else:
                size = self._choose(slot, at, dim)
            if isinstance(dim, str):
                self.symbols[dim] = size
            shape.append(size)
        self.shapes[slot.name] = shape

    def _choose(self, slot: Slot, at: int, dim: str | None) -> int:
        if dim is not None and (size := self._evaluate(dim)) is not None:
            return size
        if (dim is None or _NUMBERED.fullmatch(dim)) and (size := self._follow(slot, at)) >= 0:
            return size
        axes = self._axes[dim] if dim is not None else [(slot.name, at)]
        for name, axis in axes:
            if (size := self._dictated(self._by_name[name], axis)) is not None:
                return size
        if all(axis in self._caches for axis in axes):
            return PAST
        if dim is not None and (size := _hinted(dim)) is not None:
            return size
        if any(self._is_batch(self._by_name[n], a) for n, a in axes) and not any(a for _, a in axes):
            return BATCH
        return IMAGE_SIDE if self._is_image_side(slot, at) else OTHER

    def _evaluate(self, dim: str) -> int | None:
        """The size of a dimension written as arithmetic, such as `2*frames + 1`."""

        def evaluate(node: ast.expr) -> int:
            match node:
                case ast.Constant(value=int(number)):
                    return number
                case ast.Name(id=name):
                    if name not in self.symbols and name in self._axes:
                        owner, at = self._axes[name][0]
                        self.symbols[name] = self._choose(self._by_name[owner], at, name)
                    hint = _hinted(name)
                    return self.symbols.setdefault(name, OTHER if hint is None else hint)
                case ast.BinOp(left, op, right):
                    return _OPERATORS[type(op)](evaluate(left), evaluate(right))
                case ast.Call(ast.Name(id="floor"), [argument]):
                    return evaluate(argument)
            raise SyntaxError

        if dim.isidentifier() or len(dim) > 200 or not re.search(r"[ +*/]|\w-\d|^\d+$", dim):
            return None
        try:
            return max(evaluate(ast.parse(dim.strip(), mode="eval").body), 0)
        except (SyntaxError, ValueError, KeyError, ZeroDivisionError):
            return None

    def _follow(self, slot: Slot, at: int) -> int:
        """An unnamed dimension's size on a like input that the user shaped, else -1."""
        for other in self._stated:
            if _pattern(other) == _pattern(slot):
                return self.shapes[other.name][at]
        for other in self._stated:
            if other.shape and self._is_batch(slot, at) and self._is_batch(other, 0):
                return self.shapes[other.name][0]
        return -1

    def _dictated(self, slot: Slot, at: int) -> int | None:
        """A size that the weights which the input meets leave no choice about."""
        rank = len(slot.shape or ())
        for step, position, route, _ in self.flow.uses(slot.name):
            if route != EXACT or position != 0 or step.node is None:
                continue
            weights = self.flow.constant(step.input(3 if step.op == "QLinearConv" else 1))
            if weights is None or len(dims := weights.dims) < 2:
                continue
            if step.op == "ConvTranspose" and at == 1:
                return dims[0]
            if step.op in roles.CONVOLUTIONS and at == 1:
                return int(dims[1] * attribute(step.node, "group", 1))
            if step.op in ("MatMul", "MatMulInteger") and at == rank - 1:
                return dims[-2]
            if step.op == "Gemm" and at == 1 - attribute(step.node, "transA", 0):
                return dims[1 if attribute(step.node, "transB", 0) else 0]
            if step.op in ("LSTM", "GRU", "RNN") and at == 2:
                return dims[-1]
        return None

    def _is_batch(self, slot: Slot, at: int) -> bool:
        shape = slot.shape or []
        if isinstance(dim := shape[at], str) and (hint := _hinted(dim)) is not None:
            return hint == BATCH
        if at > 0 or (len(shape) == 3 and shape[0] == 3):
            return False
        return len(shape) > 1 or roles.length_use(self.flow, slot) is not None

    def _is_image_side(self, slot: Slot, at: int) -> bool:
        shape = slot.shape or []
        if len(shape) == 3:
            return 3 in (shape[0], shape[2]) and not any(isinstance(d, int) for d in shape[1:2])
        if len(shape) not in (4, 5) or at < len(shape) - 3:
            return False
        if shape[-1] in (1, 3, 4):
            return at > 0
        looks_like_image = shape[-3] in (1, 3, 4) or roles.convolution_use(self.flow, slot)
        return at >= len(shape) - 2 and bool(looks_like_image) and not roles.is_mask(self.flow, slot)

    def _unranked(self, slot: Slot) -> list[int]:
        use = roles.convolution_use(self.flow, slot)
        weights = self.flow.constant(use.step.input(1)) if use else None
        if weights is not None and len(weights.dims) > 2:
            sides = [IMAGE_SIDE] * 2 if len(weights.dims) == 4 else [OTHER] * (len(weights.dims) - 2)
            return [BATCH, self._dictated(slot, 1) or weights.dims[1], *sides]
        return [BATCH, self._dictated(slot, -1) or self._dictated(slot, 1) or OTHER]


def check_shape(slot: Slot, shape: Sequence[int], flag: str) -> None:
    declared = slot.shape
    if declared is not None and (
        len(shape) != len(declared)
        or any(isinstance(dim, int) and dim != n for dim, n in zip(declared, shape, strict=True))
    ):
        raise PlacementError(
            f"{flag}: {slot.name!r} has shape {format_shape(shape)}, "
            f"and the model takes {format_shape(declared)}"
        )


def _hinted(dim: str) -> int | None:
    name = dim.lower()
    if "batch" in name or name in ("b", "bs", "bsz"):
        return BATCH
    if name.startswith("past") and ("seq" in name or "len" in name):
        return PAST
    if "height" in name or "width" in name:
        return IMAGE_SIDE
    return OTHER if re.match("seq|time|(src|tgt)_len", name) else None


def _identifiers(dim: str) -> Iterator[str]:
    if re.search(r"[+*/]", dim):
        yield from re.findall(r"\b[A-Za-z_]\w*\b(?!\()", dim)


def _pattern(slot: Slot) -> list[Dimension]:
    return [dim if isinstance(dim, int) else None for dim in slot.shape or ()]
