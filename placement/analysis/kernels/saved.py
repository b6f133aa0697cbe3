"""Kernels from a final graph that ORT saved."""

from placement.analysis.kernels.providers import providers_of
from placement.analysis.kernels.types import FinalGraph, FinalKernel
from placement.analysis.lineage import Lineage, trace
from placement.analysis.lineage.operators import COPIES
from placement.evidence.log.types import SessionLog
from placement.model.graph import Graph, Node, Value


def from_saved_graph(file: Graph, saved: Graph, log: SessionLog) -> FinalGraph:
    return kernels_of(saved, trace(file, saved), providers_of(saved, log))


def kernels_of(saved: Graph, lineage: Lineage, providers: dict[Node, str]) -> FinalGraph:
    final = FinalGraph(fates=dict(lineage.fates))

    def shared(value: Value) -> Value:
        source = lineage.values.get(value)
        if source is None:
            return value
        if value.name == source.name or (source.call and value.name.endswith(f"_{source.name}")):
            source.dtype = source.dtype or value.dtype
            return source
        final.sources[value] = source
        return value

    kernels: dict[Node | None, FinalKernel] = {}
    for node in saved.root.walk():
        owner = node.scope.owner
        role = "inserted" if node in lineage.inserted else "compute"
        kernels[node] = FinalKernel(
            name=node.name,
            op=node.op,
            provider=providers.get(node, ""),
            role="copy" if node.op in COPIES else role,
            members=lineage.members.get(node, []),
            parent=kernels.get(owner),
            body=node.graph.rpartition("/")[2] if owner else "",
            inputs=[shared(value) for value in node.inputs if value],
            captures=[shared(value) for value in node.captures],
            outputs=[shared(value) for value in node.writes],
            node=node,
        )
    final.kernels = list(kernels.values())
    return final
