"""Name `placement fix` in a finding's advice, only where a remedy holds for the nodes."""

import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from placement import providers
from placement.analysis.findings.commands import fix_command
from placement.analysis.findings.limits import sized_by_data
from placement.evidence.log.types import Limit
from placement.record import Finding, Record
from placement.remedies import EXPANDED, REFUSALS, Remedy, remedies_for

if TYPE_CHECKING:
    from placement.model.graph import Graph, Node

_HINT = ", or run: "
_MOST_NEIGHBOURS = 4  # on either side, for the remedies that rewrite several nodes together
_MOST_TRIED = 3  # nodes of one operator


def add_fix_hint(finding: Finding, record: Record, graph: "Graph | None" = None) -> None:
    """With the file's `graph`, each remedy is first tried on a few of the nodes."""
    facts = finding.facts
    # Inference does not cure what it failed to cure in a plan.
    if facts.get("inferred") is False or finding.kind not in {*REFUSALS, "missing_shape"}:
        return
    if facts.get("limit") == Limit.CONSTANT and _needs_fixed_shapes(finding):
        return  # such an input sets a size, in a replacement too
    kind = EXPANDED if facts.get("expanded") else finding.kind
    ops = facts.get("ops") or [facts.get("op", "")]
    if kind == EXPANDED:
        ops = {node.op for node in record.nodes if node.id in facts["expanded"]}
    remedies = (
        remedy
        for op in ops
        for remedy in remedies_for(kind, op, facts)
        if remedy.whole_model or not graph or _holds(remedy, op, finding, record, graph)
    )
    if (remedy := next(remedies, None)) is None:
        return
    # A provider that refuses open shapes would refuse the replacement for them too.
    freeze = bool(_needs_fixed_shapes(finding) and record.model and record.model.dynamic_inputs)
    finding.advice += _HINT + fix_command(record, remedy.flag, freeze)


def without_fix_hint(advice: str) -> str:
    return advice.partition(f"{_HINT}placement fix ")[0]


def _needs_fixed_shapes(finding: Finding) -> bool:
    return providers.get(finding.provider or "").needs_fixed_shapes


def _holds(remedy: Remedy, op: str, finding: Finding, record: Record, graph: "Graph") -> bool:
    named = set(finding.nodes)
    nodes = [node for node in graph.nodes if node.op == op and node.id in named]
    if nodes and _needs_fixed_shapes(finding):
        open_ended = sized_by_data(graph)
        if not (nodes := [node for node in nodes if node not in open_ended]):
            return False
    folded = {node.id for node in record.nodes if node.fate == "folded"}
    opsets = record.model.opsets if record.model else {}
    opset = opsets.get("") or opsets.get("ai.onnx") or 0
    return not nodes or any(
        _rewrites(remedy, choice, node, opset, folded)
        for node in nodes[:_MOST_TRIED]
        for choice in remedy.choices(op, finding.facts)
    )


def _rewrites(remedy: Remedy, choice: Any, node: "Node", opset: int, folded: set[str]) -> bool:
    """Runs the remedy itself, on a model of the node and its neighbours."""
    from placement.model.excerpt import excerpt
    from placement.remedies.editor import ModelEditor, NotConstant, Refusal, Target
    from placement.remedies.weights import Weights

    target = Target(node.op, frozenset(value.name for value in node.writes), choice=choice)
    with tempfile.TemporaryDirectory(prefix="placement-") as folder:
        try:
            model = excerpt(_neighbourhood(node), opset)
            remedy.apply(ModelEditor(model, Weights(Path(folder))), target)
        except NotConstant as refusal:
            # The excerpt lacks large weights, and what ORT computes from constants.
            value = next((v for v in node.reads if v.name == refusal.name), None)
            return bool(
                value and (value.kind == "constant" or getattr(value.producer, "id", "") in folded)
            )
        except Refusal:
            return False
    return True


def _neighbourhood(node: "Node") -> Sequence["Node"]:
    def fits(other: "Node | None") -> bool:
        return bool(
            other and other.scope is node.scope and other.call is node.call and not other.bodies
        )

    chain = [node]
    for _ in range(_MOST_NEIGHBOURS):
        before = chain[0].reads[0].producer if chain[0].reads else None
        after = chain[-1].writes[0].consumers if chain[-1].writes else []
        chain = [before] * fits(before) + chain + [n for n in after[:1] if fits(n)]  # type: ignore[assignment]
    return chain
