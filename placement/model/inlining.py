"""What it takes to put a function's body in place of a call."""

from collections.abc import Callable, Iterable, Mapping

from onnx import AttributeProto, NodeProto

from placement.model.protos import all_nodes, subgraphs


def rename_values(nodes: Iterable[NodeProto], rename: Callable[[str], str]) -> None:
    """In subgraphs too."""
    for node in all_nodes(nodes):
        node.input[:], node.output[:] = map(rename, node.input[:]), map(rename, node.output[:])
        for body in subgraphs(node):
            for value in (*body.input, *body.output, *body.value_info):
                value.name = rename(value.name)
            for tensor in body.initializer:
                tensor.name = rename(tensor.name)


def bind_attributes(nodes: Iterable[NodeProto], settings: Mapping[str, AttributeProto]) -> None:
    """Replace references to the function's attributes with the call's values."""
    for node in nodes:
        for entry in list(node.attribute):
            if entry.ref_attr_name in settings:
                name = entry.name
                entry.CopyFrom(settings[entry.ref_attr_name])
                entry.name = name
            elif entry.ref_attr_name:
                node.attribute.remove(entry)
            elif entry.type == AttributeProto.GRAPH:
                bind_attributes(entry.g.node, settings)
