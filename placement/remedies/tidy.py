"""What every edited graph needs afterwards: no leftovers, and producers before consumers."""

import heapq
from collections import Counter, defaultdict
from collections.abc import Iterator

from onnx import GraphProto, ModelProto, NodeProto

from placement.model.protos import all_graphs, subgraphs


def names_read(graph: GraphProto) -> Counter[str]:
    """How often each value is read, here or in a body. Being an output counts."""
    reads = Counter(name for node in graph.node for name in _reads(node))
    reads.update(value.name for value in graph.output)
    return reads


def _reads(node: NodeProto) -> Iterator[str]:
    yield from filter(None, node.input)
    for body in subgraphs(node):
        yield from names_read(body).elements()


def tidy(model: ModelProto, read_before: Counter[str]) -> None:
    """Remove what an edit left without readers. What had none before is the user's to keep."""
    reads = names_read(model.graph)

    def orphaned(*names: str) -> bool:
        return not any(reads[n] for n in names) and any(read_before[n] for n in names)

    # A body comes before its owner, and a consumer before its producer.
    for graph in reversed(list(all_graphs(model.graph))):
        _sort_nodes(graph)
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


def _sort_nodes(graph: GraphProto) -> None:
    """ORT takes nodes in any order, but the checker does not. A valid order stays as it is."""
    nodes = list(graph.node)
    makers = {name: at for at, node in enumerate(nodes) for name in node.output if name}
    needs = [
        {makers[n] for n in _reads(node) if n in makers} - {at} for at, node in enumerate(nodes)
    ]
    if all(earlier < at for at, needed in enumerate(needs) for earlier in needed):
        return
    users = defaultdict(list)
    for at, needed in enumerate(needs):
        for earlier in needed:
            users[earlier].append(at)
    ready, order = [at for at, needed in enumerate(needs) if not needed], []
    while ready:
        order.append(heapq.heappop(ready))
        for user in users[order[-1]]:
            needs[user].remove(order[-1])
            if not needs[user]:
                heapq.heappush(ready, user)
    if len(order) == len(nodes):
        del graph.node[:]
        graph.node.extend(nodes[at] for at in order)
