"""What the rules that choose an input's values can ask about the model."""

import math
from dataclasses import dataclass
from functools import cached_property

from onnx import ModelProto

from placement.model.feeding.dims import Sizes
from placement.model.feeding.flow import Flow
from placement.model.protos import declared_shape
from placement.model.shapes import infer_shapes
from placement.record import Dimension


@dataclass(frozen=True)
class Fill:
    """How to generate one input."""

    detail: str
    values: list[float] | None = None  # repeated to fill it
    integers: range | None = None  # drawn at random
    reals: tuple[float, float] | None = None  # drawn at random between these


class Context:
    def __init__(self, model: ModelProto, flow: Flow, sizes: Sizes) -> None:
        self.model = model
        self.flow = flow
        self.sizes = sizes

    def count(self, name: str) -> int:
        return math.prod(self.sizes.shapes[name])

    def shape(self, name: str) -> list[Dimension]:
        """A value's shape as far as it is known; empty if not at all."""
        if name in self.sizes.shapes:
            return list(self.sizes.shapes[name])
        if (constant := self.flow.constant(name)) is not None:
            return list(constant.dims)
        return self._inferred.get(name) or []

    def size(self, name: str, axis: int) -> int | None:
        shape = self.shape(name)
        size = shape[axis] if -len(shape) <= axis < len(shape) else None
        return size if isinstance(size, int) else None

    def promised(self, name: str) -> list[int] | None:
        """The fixed shape that the file declares for a value, which a run should keep to."""
        shape = self._declared.get(name)
        sizes = [size for size in shape or () if isinstance(size, int)]
        return sizes if sizes == shape else None

    @cached_property
    def _declared(self) -> dict[str, list[Dimension] | None]:
        return _shapes(self.model)

    @cached_property
    def _inferred(self) -> dict[str, list[Dimension] | None]:
        # Few models get here: tables are nearly always weights.
        return _shapes(infer_shapes(self.model, self.sizes.shapes))


def _shapes(model: ModelProto) -> dict[str, list[Dimension] | None]:
    values = (*model.graph.value_info, *model.graph.output)
    return {value.name: declared_shape(value.type.tensor_type) for value in values}
