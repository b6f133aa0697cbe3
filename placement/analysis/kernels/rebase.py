"""Carry a final graph that was traced to the basic graph on to the user's file."""

from collections import defaultdict

from placement.analysis.kernels.types import FinalGraph
from placement.analysis.lineage import Lineage
from placement.model.graph import Node, Value

# When a node went into several basic nodes, the first of their fates here is its own.
_PRECEDENCE = ("unknown", "compiled", "expanded", "fused", "kernel", "folded", "removed")


def rebase(final: FinalGraph, to_basic: Lineage) -> FinalGraph:
    result = FinalGraph(final.kernels, dict(to_basic.fates), notes=final.notes)
    successors: dict[Node, list[Node]] = defaultdict(list)
    for basic, members in to_basic.members.items():
        for node in members:
            successors[node].append(basic)
    for node, basic_nodes in successors.items():
        fates = {final.fates.get(basic, "unknown") for basic in basic_nodes}
        fate = min(fates, key=_PRECEDENCE.index)
        if fate != "kernel":
            result.fates[node] = fate
        providers = {final.providers.get(basic) for basic in basic_nodes}
        if len(providers) == 1 and (provider := providers.pop()):
            result.providers[node] = provider

    def own(value: Value) -> Value:
        source = to_basic.values.get(final.sources.get(value, value))
        if source is None:
            return value
        if value not in final.sources and value.name.endswith(source.name):
            source.dtype = source.dtype or value.dtype
            return source
        result.sources[value] = source
        return value

    for kernel in final.kernels:
        basic_nodes = kernel.members
        kernel.members = list(
            dict.fromkeys(node for basic in basic_nodes for node in to_basic.members.get(basic, ()))
        )
        if kernel.role == "compute" and basic_nodes and to_basic.inserted.issuperset(basic_nodes):
            kernel.role = "compute" if kernel.engine else "inserted"
        kernel.replace_values(own)
    return result
