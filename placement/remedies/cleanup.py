"""After an edit, removes the nodes and initializers that it left unused, and sorts the nodes."""

from collections import Counter
from collections.abc import Iterator

from onnx import GraphProto, ModelProto, NodeProto

from placement.model.protos import all_graphs, producers_first, subgraphs


def count_reads(graph: GraphProto) -> Counter[str]:
    """How often each value is read, here or in a body. Being an output counts."""
    reads = Counter(name for node in graph.node for name in _reads(node))
    reads.update(value.name for value in graph.output)
    return reads


def _reads(node: NodeProto) -> Iterator[str]:
    yield from filter(None, node.input)
    for body in subgraphs(node):
        yield from count_reads(body).elements()


def remove_unused(model: ModelProto, read_before: Counter[str]) -> None:
    """Remove what an edit left without readers. What had none before is the user's to keep."""
    reads = count_reads(model.graph)

    def orphaned(*names: str) -> bool:
        return not any(reads[n] for n in names) and any(read_before[n] for n in names)

    # A body comes before its owner, and a consumer before its producer.
    for graph in reversed(list(all_graphs(model.graph))):
        if (ordered := producers_first(graph.node, allow_cycle=True)) is not graph.node:
            del graph.node[:]
            graph.node.extend(ordered)
        for position in reversed(range(len(graph.node))):
            if orphaned(*graph.node[position].output):
                reads.subtract(_reads(graph.node[position]))
                del graph.node[position]
        inputs = {value.name for value in graph.input}
        in_use = inputs.union(*(node.output for node in graph.node))
        for entries in (graph.initializer, graph.value_info):
            for position in reversed(range(len(entries))):
                if (name := entries[position].name) not in in_use and orphaned(name):
                    del entries[position]
