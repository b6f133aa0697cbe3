"""Kernels of a graph with engines, which ORT can't save.

The middle graph is the one that providers claimed from. With a placeholder for each engine it is
the cut graph, and ORT's optimised form of that shows what became of the nodes outside engines.
That second look counts only where it has the same kernels as the real session.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from placement.analysis.kernels.copies import (
    add_logged_copies,
    drop_copies,
    token_number,
    without_tokens,
)
from placement.analysis.kernels.engines import Assignment, Engine, engine_number
from placement.analysis.kernels.placeholders import PREFIX, engine_index
from placement.analysis.kernels.providers import providers_of
from placement.analysis.kernels.saved import kernels_of
from placement.analysis.kernels.types import FinalGraph, FinalKernel
from placement.analysis.lineage import Lineage, trace
from placement.analysis.lineage.operators import COPIES
from placement.evidence.log.types import Placed, SessionLog
from placement.model.copies import original_name
from placement.model.graph import Graph, Node, Value


@dataclass(slots=True)
class SecondLook:
    cut: Graph
    optimised: Graph  # the cut graph itself, where ORT changed nothing or could not be asked
    log: SessionLog | None = None


def from_split_graph(
    middle: Graph,
    assignment: Assignment,
    look: SecondLook,
    listed: Sequence[Placed] | None,
    log: SessionLog,
) -> FinalGraph:
    """`listed` has the real session's kernels, or is None where ORT gave no list."""
    engines = assignment.engines or []
    providers = providers_of(look.optimised, look.log) if look.log else {}
    lineage = _onto_middle(trace(look.cut, look.optimised), look.cut, middle)
    final = kernels_of(look.optimised, lineage, providers)
    _restore_engines(final, engines)
    drop_copies(final)
    only_provider = next(iter(log.counts)) if len(log.counts) == 1 else None
    if listed is not None:
        _confirm(final, listed, {original_name(n.name) for n in middle.nodes}, only_provider)
    for kernel in final.kernels:
        kernel.name = original_name(kernel.name)
        kernel.provider = only_provider or kernel.provider
    add_logged_copies(final, log, listed)
    final.providers = assignment.providers
    return final


def _onto_middle(lineage: Lineage, cut: Graph, middle: Graph) -> Lineage:
    """The cut graph repeats the middle graph's nodes, and output names identify them."""
    nodes: dict[Node, Node] = {}
    values: dict[Value, Value] = {}
    pending = [(cut.root, middle.root)]
    while pending:
        copied, original = pending.pop()
        by_name = {value.name: value for value in original.values}
        values |= {value: by_name[value.name] for value in copied.values if value.name in by_name}
        for node in copied.nodes:
            source = values.get(node.writes[0]) if node.writes else None
            if source and source.producer and not node.name.startswith(PREFIX):
                twin = nodes[node] = source.producer
                pending += [(body, twin.bodies[key]) for key, body in node.bodies.items()]
    return Lineage(
        {k: [nodes[n] for n in members if n in nodes] for k, members in lineage.members.items()},
        lineage.inserted,
        {new: values[old] for new, old in lineage.values.items() if old in values},
        {nodes[node]: fate for node, fate in lineage.fates.items() if node in nodes},
    )


def _restore_engines(final: FinalGraph, engines: Sequence[Engine]) -> None:
    kept = []
    for kernel in final.kernels:
        index = engine_index(kernel.node) if kernel.node else None
        if index is not None:
            engine = engines[index]
            kernel.op, kernel.name, kernel.provider = engine.kernel
            kernel.role, kernel.engine, kernel.node = "compute", True, None
            kernel.members = engine.nodes()
            kernel.inputs, kernel.captures = kernel.captures, []
            final.fates.update(dict.fromkeys(kernel.members, "compiled"))
        elif (kernel.parent and kernel.parent.engine) or _is_scaffolding(kernel):
            continue
        kernel.inputs = [value for value in kernel.inputs if not value.name.startswith(PREFIX)]
        kernel.captures = [value for value in kernel.captures if not value.name.startswith(PREFIX)]
        kept.append(kernel)
    final.kernels = kept


def _is_scaffolding(kernel: FinalKernel) -> bool:
    return any(PREFIX in value.name for value in kernel.outputs)


def _confirm(
    final: FinalGraph, listed: Sequence[Placed], old_names: set[str], only_provider: str | None
) -> None:
    """Give the second look's kernels their real names and providers, or drop them."""

    def key(op: str, name: str) -> tuple[str, str]:
        # Tokens come from one counter for the whole session, so the two looks differ in them.
        name = original_name(name)
        return op, name if name in old_names else without_tokens(name)

    real: dict[tuple[str, str], list[Placed]] = defaultdict(list)
    for placed in listed:
        if engine_number(placed) is None and placed.op not in COPIES:
            real[key(placed.op, placed.name)].append(placed)
    seen: dict[tuple[str, str], list[FinalKernel]] = defaultdict(list)
    for kernel in final.kernels:
        if not kernel.engine:
            seen[key(kernel.op, kernel.name)].append(kernel)

    rejected: set[FinalKernel] = set()
    unordered = 0
    for group, kernels in seen.items():
        counterparts = sorted(real[group], key=lambda placed: token_number(placed.name))
        if _pair(kernels, counterparts):
            del real[group]
            renamed = kernels[0].name and kernels[0].role == "compute" and len(kernels) > 1
            unordered += len(kernels) if renamed and not _form_a_chain(kernels, final) else 0
        # With one provider the list is the profile's, which lacks branches never taken.
        elif not (only_provider and any(kernel.parent for kernel in kernels)):
            rejected.update(kernels)
        else:
            del real[group]

    final.kernels = [kernel for kernel in final.kernels if kernel not in rejected]
    for kernel in rejected:
        final.fates.update(dict.fromkeys(kernel.members, "unknown"))
    for placed in (placed for group in real.values() for placed in group):
        final.kernels.append(FinalKernel(placed.name, placed.op, placed.provider, "compute"))
    if unordered:
        final.notes.append(
            f"{unordered} fused kernels outside the engines differ only by a number in their names "
            "and were matched in graph order: those on parallel branches may have each other's "
            "name and time."
        )


def _pair(kernels: list[FinalKernel], real: list[Placed]) -> bool:
    """An optimiser numbers its kernels as it walks the graph, so both lists are in one order."""
    if len(kernels) != len(real):
        return False
    providers = {placed.provider for placed in real}
    if len(providers) == 1:
        for kernel in kernels:
            kernel.provider = real[0].provider
    for provider in providers:
        ours = [kernel for kernel in kernels if kernel.provider == provider]
        theirs = [placed for placed in real if placed.provider == provider]
        if len(ours) != len(theirs):
            return False
        for kernel, placed in zip(ours, theirs, strict=True):
            kernel.name = placed.name
    return True


def _form_a_chain(kernels: list[FinalKernel], final: FinalGraph) -> bool:
    """Does each depend on the one before, so that every walk meets them in this order?"""
    rank = {kernel: number for number, kernel in enumerate(kernels)}
    latest: dict[Value, int] = {}
    for kernel in final.kernels:
        after = max(
            (latest.get(value, -1) for value in kernel.inputs + kernel.captures), default=-1
        )
        if kernel in rank:
            if after != rank[kernel] - 1:
                return False
            after += 1
        latest.update(dict.fromkeys(kernel.outputs, after))
    return True
