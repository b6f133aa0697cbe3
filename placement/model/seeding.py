"""Nodes that draw random numbers, and a way to make two models draw the same ones."""

from onnx import ModelProto, NodeProto, helper

from placement.model.protos import all_nodes, attribute

_RANDOM = frozenset(
    {
        "Bernoulli",
        "Multinomial",
        "RandomNormal",
        "RandomNormalLike",
        "RandomUniform",
        "RandomUniformLike",
    }
)
_EXACT_IN_FLOAT = 1 << 24


def random_nodes(model: ModelProto) -> list[NodeProto]:
    bodies = [model.graph.node, *(function.node for function in model.functions)]
    return [node for body in bodies for node in all_nodes(body) if node.op_type in _RANDOM]


def seed_random_nodes(model: ModelProto, seed: int) -> None:
    """ORT's own seed is offset by each node's index, which any edit to the model shifts."""
    for number, node in enumerate(random_nodes(model)):
        if attribute(node, "seed") is None:
            value = float((seed + number) % _EXACT_IN_FLOAT + 1)
            node.attribute.append(helper.make_attribute("seed", value))
