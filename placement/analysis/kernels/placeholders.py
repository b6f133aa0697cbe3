"""A model in which each engine is one opaque node, so that ORT can optimise and save the rest.

ORT fuses the nodes outside engines after it has partitioned, and won't save a graph that has
engines. An If can stand in for one in any scope: it reads and writes any tensors, and no optimiser
fuses across it. This model is only ever loaded, never run.
"""

import copy
from collections.abc import Sequence

import onnx
from onnx import TensorProto, helper

from placement.analysis.kernels.engines import Engine, engine_interface
from placement.model.graph import Graph, Node, Scope

PREFIX = "placement:"
_SWITCH, _CONDITION = f"{PREFIX}switch", f"{PREFIX}condition"


def engine_index(node: Node) -> int | None:
    prefix = f"{PREFIX}engine:"
    return int(node.name.removeprefix(prefix)) if node.name.startswith(prefix) else None


def with_placeholders(
    model: onnx.ModelProto, graph: Graph, engines: Sequence[Engine]
) -> onnx.ModelProto:
    """`graph` is `model`'s. Both come from ORT, so nodes are in order and functions are inlined."""
    result = copy.deepcopy(model)
    engine_of = {node: index for index, engine in enumerate(engines) for node in engine.members}
    _replace(result.graph, graph.root, engine_of, result.graph)
    # Computed, because a GPU provider would leave on CPU an If that reads only a graph input.
    result.graph.input.append(helper.make_tensor_value_info(_SWITCH, TensorProto.BOOL, []))
    result.graph.node.insert(0, helper.make_node("Not", [_SWITCH], [_CONDITION], _CONDITION))
    if not any(entry.domain in ("", "ai.onnx") for entry in result.opset_import):
        result.opset_import.append(helper.make_opsetid("", 13))
    return result


def _replace(
    proto: onnx.GraphProto, scope: Scope, engine_of: dict[Node, int], root: onnx.GraphProto
) -> None:
    types = {info.name: info.type for info in (*proto.value_info, *proto.output)}
    groups: dict[int, list[Node]] = {}
    kept = []
    for node_proto, node in zip(proto.node, scope.nodes, strict=True):
        if node in engine_of:
            groups.setdefault(engine_of[node], []).append(node)
            continue
        for attribute in node_proto.attribute:
            if attribute.name in node.bodies:
                _replace(attribute.g, node.bodies[attribute.name], engine_of, root)
        kept.append(copy.deepcopy(node_proto))
    kept += [_placeholder(index, nodes, types, root) for index, nodes in groups.items()]
    del proto.node[:]
    proto.node.extend(kept)


def _placeholder(
    index: int, nodes: list[Node], types: dict[str, onnx.TypeProto], root: onnx.GraphProto
) -> onnx.NodeProto:
    reads, writes = engine_interface(nodes)
    writes = writes or [value for node in nodes for value in node.writes][-1:]
    stem = f"{PREFIX}engine:{index}"
    for number, value in enumerate(writes):
        declared = types.get(value.name, onnx.TypeProto())
        root.input.append(helper.make_value_info(f"{stem}:source:{number}", declared))

    def branch(name: str) -> onnx.GraphProto:
        # A random operator is never folded away, whatever is known about its input.
        readers = [
            helper.make_node("RandomUniformLike", [value.name], [f"{name}:read:{n}"], dtype=1)
            if value.dtype
            else helper.make_node("Identity", [value.name], [f"{name}:read:{n}"])
            for n, value in enumerate(reads)
        ]
        results = [f"{name}:result:{number}" for number in range(len(writes))]
        writers = [
            helper.make_node("Identity", [f"{stem}:source:{number}"], [result])
            for number, result in enumerate(results)
        ]
        outputs = [helper.make_empty_tensor_value_info(result) for result in results]
        return helper.make_graph(readers + writers, name, [], outputs)

    return helper.make_node(
        "If",
        [_CONDITION],
        [value.name for value in writes],
        stem,
        then_branch=branch(f"{stem}:then"),
        else_branch=branch(f"{stem}:else"),
    )
