"""The earlier nodes that lie between a later node's inputs and its outputs."""

from collections.abc import Collection, Container

from onnx import TensorProto

from placement.analysis.lineage.dataflow import Dataflow
from placement.analysis.lineage.operators import SHAPE_READERS
from placement.model.graph import Node, Value


def cone(
    seeds: Collection[Node], inputs: Collection[Value], live: Container[Value], flow: Dataflow
) -> list[Node]:
    """Walk up from the seeds to the inputs, and keep the nodes that depend on those inputs.

    `live` values exist in the later graph, so another node answers for them. Side branches that
    don't start at an input are duplicates, or were folded, and belong to no one.
    """
    numbers = {flow.number(value) for value in inputs}
    in_shape_math = all(value in flow.from_shapes for seed in seeds for value in seed.writes)
    visited = dict.fromkeys(seeds)
    stack = list(seeds)
    fed: list[Node] = []  # nodes that read an input
    unread = {value for value in inputs if value not in flow.constant}
    foreign: list[Node] = []
    while stack:
        node = stack.pop()
        for value in flow.reads(node):
            producer = value.producer
            if value in inputs or flow.number(value) in numbers:
                unread.discard(value)
                if value not in flow.constant or producer or _is_weight(value):
                    fed.append(node)
            elif producer is None or producer in visited:
                continue
            elif value in live:
                foreign.append(producer)
            elif value in flow.constant:
                # ORT never folds a DequantizeLinear, so that a quantised kernel can take it in.
                if producer.op == "DequantizeLinear":
                    visited[producer] = None
                    fed.append(producer)
            elif in_shape_math or producer.op not in SHAPE_READERS:
                visited[producer] = None
                stack.append(producer)

    # A node can be fused for one consumer and still run by itself for another.
    for producer in foreign:
        reads = set(flow.data_reads(producer))
        if reads & unread and reads <= set(inputs):
            visited[producer] = None
            fed.append(producer)
    return _descendants(fed, visited, seeds, flow)


def _is_weight(value: Value) -> bool:
    """Small constants are shared all over a graph, so reading one says nothing."""
    return value.data is not None and value.data.data_location == TensorProto.EXTERNAL


def _descendants(
    starts: list[Node], within: Collection[Node], seeds: Collection[Node], flow: Dataflow
) -> list[Node]:
    readers: dict[Node | None, list[Node]] = {}
    for node in within:
        for value in flow.reads(node):
            readers.setdefault(value.producer, []).append(node)
    kept = dict.fromkeys([*seeds, *starts])
    stack = list(kept)
    while stack:
        for reader in readers.get(stack.pop(), ()):
            if reader not in kept:
                kept[reader] = None
                stack.append(reader)
    return list(kept)
