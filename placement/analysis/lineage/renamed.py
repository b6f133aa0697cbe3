"""Identify a later node whose outputs have new names, as after a change of layout."""

import re
from collections.abc import Callable, Collection, Iterator, Mapping

from placement.analysis.lineage.anchors import Anchors
from placement.analysis.lineage.dataflow import Dataflow
from placement.analysis.lineage.operators import (
    ADAPTERS,
    NO_OPS,
    may_follow_inside,
    same_kind,
)
from placement.model.graph import Node, Value

_NCHWC_NAME = re.compile(r"(.*?)(_bn|_mul)?_nchwc(_token_\d+)?", re.DOTALL)
_TOKEN = re.compile(r"_token_\d+$")
# What may have gone from between a kernel's input and its main node.
_PROLOGUES = NO_OPS | {"Transpose", "Pad", "DequantizeLinear", "Cast"}

IsFree = Callable[[Node], bool]


def by_name(kernel: Node, named: Mapping[str, Node], anchors: Anchors) -> Node | None:
    names = [kernel.name]
    if kernel.op not in ADAPTERS:  # a new adapter's name is its operator's with a token
        names.append(_TOKEN.sub("", kernel.name))
    for name in names:
        node = named.get(name)
        if node and same_kind(kernel.op, node.op):
            return node
    # The NCHWc pass names a node after the tensor that it made until then.
    if (match := _NCHWC_NAME.fullmatch(kernel.name)) and "nchwc" in kernel.domain:
        value = anchors.named(match[1] + (match[2] or "")) or anchors.named(match[1])
        return value.producer if value else None
    return None


def by_dataflow(
    kernel: Node, inputs: Collection[Value], is_free: IsFree, flow: Dataflow
) -> Node | None:
    """The one free node of the kernel's kind that reads what the kernel reads."""
    data = [value for value in inputs if value not in flow.constant]
    numbers = {flow.number(value) for value in inputs}
    fitting = [
        node
        for node in dict.fromkeys(node for value in data for node in _readers(value))
        if is_free(node)
        and same_kind(kernel.op, node.op)
        and (kernel.op not in ADAPTERS or node.attributes == kernel.attributes)
        and all(_comes_from(value, numbers, flow) for value in flow.data_reads(node))
    ]
    if len(fitting) > 1:
        fitting = _best(fitting, lambda node: sum(flow.number(v) in numbers for v in node.reads))
        fitting = _best(fitting, lambda node: _equal_attributes(node, kernel))
    distinct = {flow.number(value) for node in fitting for value in node.writes[:1]}
    return fitting[0] if len(distinct) == 1 else None


def epilogue(
    kernel: Node, main: Node, inputs: Collection[Value], is_free: IsFree, flow: Dataflow
) -> list[Node]:
    """The nodes after `main` that the kernel took in, such as a normalisation and an activation."""
    still_running = {
        (node.op, sum(value.kind != "constant" for value in node.reads))
        for value in kernel.writes
        for node in _consumers_beyond_adapters(value)
    }
    numbers = {flow.number(value) for value in inputs}
    chain = [main]
    while len(chain[-1].writes) == 1 and not (value := chain[-1].writes[0]).is_output:
        if len({flow.number(out) for node in value.consumers for out in node.writes[:1]}) != 1:
            break
        node = value.consumers[0]
        reads = flow.data_reads(node)
        others = [other for other in reads if other is not value]
        if (
            not is_free(node)
            or not may_follow_inside(kernel.op, node.op)
            or (node.op, len(reads)) in still_running
            or not all(flow.number(other) in numbers for other in others)
            # A convolution's fourth input is the other operand of an addition that it took in.
            or (others and len(kernel.inputs) < (4 if "Conv" in kernel.op else 3))
        ):
            break
        chain.append(node)
    return chain[1:]


def _best(nodes: list[Node], score: Callable[[Node], int]) -> list[Node]:
    top = max(map(score, nodes))
    return [node for node in nodes if score(node) == top]


def _equal_attributes(node: Node, kernel: Node) -> int:
    return sum(kernel.attributes.get(key) == value for key, value in node.attributes.items())


def _readers(value: Value, depth: int = 4) -> Iterator[Node]:
    for node in value.consumers:
        yield node
        if depth and node.op in _PROLOGUES and node.writes:
            yield from _readers(node.writes[0], depth - 1)


def _comes_from(value: Value, numbers: set[int], flow: Dataflow) -> bool:
    while flow.number(value) not in numbers:
        producer = value.producer
        if value in flow.from_shapes:  # it may have been folded
            return True
        if producer is None or producer.op not in _PROLOGUES or not producer.reads:
            return False
        value = flow.reads(producer)[0]
    return True


def _consumers_beyond_adapters(value: Value, depth: int = 3) -> Iterator[Node]:
    for node in value.consumers:
        yield node
        if depth and node.op in ADAPTERS and node.writes:
            yield from _consumers_beyond_adapters(node.writes[0], depth - 1)
