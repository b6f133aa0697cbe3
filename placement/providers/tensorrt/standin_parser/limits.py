"""The kinds of limit that allow_list.json puts on an operator.

Each takes a node and the limit's entry, and yields what is wrong, to follow "does not support
<operator>". What the model leaves unknown yields nothing.
"""

from __future__ import annotations

import inspect
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from .graph import Node, Value, type_name


@dataclass
class Use:
    """A node, with what is known of the tensors around it."""

    node: Node
    values: Mapping[str, Value]

    def input(self, index: int) -> Value:
        return self.values.get(_at(self.node.inputs, index), Value())


def _at(names: list[str], index: int) -> str:
    return names[index] if index < len(names) else ""


def attributes(use: Use, allowed: dict[str, list[Any]]) -> Iterator[str]:
    for name, choices in allowed.items():
        value = use.node.attributes.get(name, [])
        if any(item not in choices for item in (value if isinstance(value, list) else [value])):
            yield f"with {name}={value}" if choices else f"with the attribute {name}"


def type_attributes(use: Use, allowed: dict[str, list[str]]) -> Iterator[str]:
    for name, choices in allowed.items():
        kind = type_name(use.node.attributes.get(name, 0))
        if kind and kind not in choices:
            yield f"with {name}={kind}"


def patterns(use: Use, allowed: dict[str, str]) -> Iterator[str]:
    for name, pattern in allowed.items():
        if not re.fullmatch(pattern, value := use.node.attributes.get(name, "")):
            yield f"with {name}={value}"


def constant_inputs(use: Use, inputs: dict[str, int]) -> Iterator[str]:
    for name, index in inputs.items():
        if use.input(index).varies:
            yield f"when its input {name} is not a constant"


def zero_inputs(use: Use, inputs: dict[str, int]) -> Iterator[str]:
    for name, index in inputs.items():
        if use.input(index).is_nonzero():
            yield f"when its input {name} is not zero"


def absent_inputs(use: Use, inputs: dict[str, int]) -> Iterator[str]:
    for name, index in inputs.items():
        if _at(use.node.inputs, index):
            yield f"with the input {name}"


def first_output_only(use: Use, _: bool) -> Iterator[str]:
    if any(use.node.outputs[1:]):
        yield "with more than one output"


def output_types(use: Use, allowed: list[str]) -> Iterator[str]:
    kind = use.values.get(use.node.outputs[0], Value()).type
    if kind and kind not in allowed:
        yield f"giving {kind}"


def ranks(use: Use, allowed: dict[str, list[int]]) -> Iterator[str]:
    for index, choices in allowed.items():
        rank = use.input(int(index)).rank
        if rank is not None and rank not in choices:
            yield f"on a {rank}-D input"


def k_below(use: Use, bound: int) -> Iterator[str]:
    k = use.node.attributes.get("k") or use.input(1).first_int64()
    if k is not None and k >= bound:
        yield f"with K={k} (it must be below {bound})"


def equal_halves(use: Use, names: list[str]) -> Iterator[str]:
    """Pads are listed starts then ends; an RNN's activations forward then reverse."""
    given = use.node.attributes
    if "pads" in names or given.get("direction") == "bidirectional":
        for name in names:
            values = given.get(name, [])
            if values[: len(values) // 2] != values[len(values) // 2 :]:
                yield f"with {name} that differ between its two directions"


def real_signal(use: Use, _: bool) -> Iterator[str]:
    if use.input(0).rank == 3 and (use.input(0).shape or [])[-1] == 2:
        yield "on a complex signal"


def static_shape(use: Use, extent: str) -> Iterator[str]:
    sizes = use.input(0).shape or []
    if extent == "axis":
        # The default axis depends on the opset, so only one that is given is judged.
        axis = use.node.attributes.get("axis")
        sizes = [] if axis is None else sizes[axis:][:1]
    if None in sizes:
        yield "on an input of dynamic size"


def matching_branches(use: Use, _: bool) -> Iterator[str]:
    first, second = (use.node.attributes[name] for name in ("then_branch", "else_branch"))
    for one, other in zip(first.outputs, second.outputs, strict=False):
        if len({first.values[one].rank, second.values[other].rank} - {None}) > 1:
            yield "when its branches give outputs of different rank"


def steady_carried_shapes(use: Use, _: bool) -> Iterator[str]:
    body = use.node.attributes["body"]
    for before, after in zip(body.inputs[2:], body.outputs[1:], strict=False):
        old, new = body.values[before].shape, body.values[after].shape
        if old is None or new is None:
            continue
        if len(old) != len(new) or any(len({*p} - {None}) > 1 for p in zip(old, new, strict=True)):
            yield "when a carried value changes shape"


LIMITS: dict[str, Callable[[Use, Any], Iterator[str]]] = {
    name: limit for name, limit in globals().items() if inspect.isgeneratorfunction(limit)
}
