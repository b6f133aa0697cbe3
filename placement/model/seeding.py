"""Nodes that draw random numbers, and a way to make two models draw the same ones."""

from collections.abc import Iterable, Iterator

from onnx import ModelProto, NodeProto, helper

from placement.model.protos import attribute, subgraphs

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
    return [node for body in bodies for node in _walk(body) if node.op_type in _RANDOM]


def seed_random_nodes(model: ModelProto, seed: int) -> None:
    """ORT's own seed is offset by each node's index, which any edit to the model shifts."""
    for number, node in enumerate(random_nodes(model)):
        if attribute(node, "seed") is None:
            value = float((seed + number) % _EXACT_IN_FLOAT + 1)
            node.attribute.append(helper.make_attribute("seed", value))


def _walk(nodes: Iterable[NodeProto]) -> Iterator[NodeProto]:
    for node in nodes:
        yield node
        for body in subgraphs(node):
            yield from _walk(body.node)
