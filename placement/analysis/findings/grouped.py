"""The findings on nodes and copies: explain, charge, word, and answer for each node."""

from collections import defaultdict
from itertools import islice

from placement.analysis.findings import (
    host_input,
    opset_gap,
    quantized,
    refused,
    saved_copies,
    shape_copies,
    shape_math,
    unexplained,
)
from placement.analysis.findings.context import Context
from placement.analysis.findings.costs import Costs, charge
from placement.analysis.findings.fallback import explain_fallbacks
from placement.analysis.findings.reasons import EVIDENCE_ORDER, Group, Groups
from placement.common.text import plural
from placement.record import Answer, Finding

_MOST_LINES = 5
_SUMMARIES = {
    "host_input": host_input.summarise,
    "opset_gap": opset_gap.summarise,
    "quantized": quantized.summarise,
    "refused": refused.summarise,
    "saved_copies": saved_copies.summarise,
    "shape_math": shape_math.summarise,
    "unexplained": unexplained.summarise,
}
_IN_A_LOOP = "The copies repeat in a loop, whose whole body may be faster on CPU."
_NOT_ANSWERS = ("host_input", "saved_copies")


def find(context: Context) -> list[tuple[Finding, Group]]:
    groups, costs = Groups(), Costs(context)
    saved_copies.collect(context, groups)
    charge(context, groups, explain_fallbacks(context, groups))
    shape_copies.split_off(groups, costs)

    found = [(_finding(group, context, costs), group) for group in groups.all()]
    alike: dict[tuple[str, str | None], list[tuple[Finding, Group]]] = defaultdict(list)
    for finding, group in found:
        alike[finding.kind, finding.provider].append((finding, group))
    for (kind, _), findings in alike.items():
        if kind in _SUMMARIES:
            _SUMMARIES[kind](findings, context)
    position = {node.id: number for number, node in enumerate(context.record.nodes)}
    for finding, group in found:
        finding.nodes.sort(key=position.__getitem__)
        if group.followers:
            verb = "goes" if group.followers == 1 else "go"
            finding.message += f"; {plural(group.followers, 'more node')} {verb} with it"
            finding.facts["followers"] = [n.id for n, why in group.nodes.items() if why.follows]
        cost, finding.advice = finding.cost, context.advice_for(finding)
        if cost and finding.severity != "info" and (cost.copies_per_run or 0) > cost.copies:
            finding.advice = f"{_IN_A_LOOP} {finding.advice}"
        if costs.includes_waiting(group.charged):
            finding.message += ". Its time includes waiting for the device"
    return found


def _finding(group: Group, context: Context, costs: Costs) -> Finding:
    reason = group.reason
    evidence = max(group.evidence, key=EVIDENCE_ORDER.index, default=reason.evidence)
    return Finding(
        kind=reason.kind,
        severity="warning",
        evidence=context.evidence(group.provider, evidence),
        provider=group.provider,
        nodes=[node.id for node in group.nodes],
        kernels=[costs.entries[k].id for k in dict.fromkeys([*group.kernels, *group.charged])],
        names=[] if group.nodes else list(group.names),
        message=reason.text,
        advice=reason.advice,
        basis=reason.basis,
        cost=costs.cost(group.charged),
        facts=dict(reason.facts),
        log=list(islice(group.lines, _MOST_LINES)),
    )


def add_answers(found: list[tuple[Finding, Group]], context: Context) -> None:
    """For findings that have their ids. Groups were made in the order of their providers."""
    entries = {entry.id: entry for entry in context.record.nodes}
    for finding, group in found:
        if finding.kind in _NOT_ANSWERS or group.provider is None:
            continue
        evidence = {name: context.evidence(group.provider, name) for name in EVIDENCE_ORDER}
        for node, reason in group.nodes.items():
            answer = Answer(
                provider=group.provider,
                reason=f"{reason.text.rstrip('.')}.",
                evidence=evidence[reason.evidence],
                finding=finding.id,
                log=[reason.line] if reason.line else [],
            )
            entries[node.id].answers.append(answer)
