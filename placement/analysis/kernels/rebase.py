"""Carry a final graph that was traced to the middle graph on to the user's file."""

from collections import defaultdict

from placement.analysis.kernels.types import FinalGraph
from placement.analysis.lineage import Lineage
from placement.model.graph import Node, Value

# When a node went into several middle nodes, the first of their fates here is its own.
_PRECEDENCE = ("unknown", "compiled", "expanded", "fused", "kernel", "folded", "removed")


def rebase(final: FinalGraph, to_middle: Lineage) -> FinalGraph:
    result = FinalGraph(final.kernels, dict(to_middle.fates), notes=final.notes)
    successors: dict[Node, list[Node]] = defaultdict(list)
    for middle, members in to_middle.members.items():
        for node in members:
            successors[node].append(middle)
    for node, middles in successors.items():
        fates = {final.fates.get(middle, "unknown") for middle in middles}
        fate = min(fates, key=_PRECEDENCE.index)
        if fate != "kernel":
            result.fates[node] = fate
        providers = {final.providers.get(middle) for middle in middles}
        if len(providers) == 1 and (provider := providers.pop()):
            result.providers[node] = provider

    def own(value: Value) -> Value:
        source = to_middle.values.get(final.sources.get(value, value))
        if source is None:
            return value
        if value not in final.sources and value.name.endswith(source.name):
            source.dtype = source.dtype or value.dtype
            return source
        result.sources[value] = source
        return value

    for kernel in final.kernels:
        middles = kernel.members
        kernel.members = list(
            dict.fromkeys(node for middle in middles for node in to_middle.members.get(middle, ()))
        )
        if kernel.role == "compute" and middles and to_middle.inserted.issuperset(middles):
            kernel.role = "compute" if kernel.engine else "inserted"
        for values in (kernel.inputs, kernel.captures, kernel.outputs):
            values[:] = map(own, values)
    return result
