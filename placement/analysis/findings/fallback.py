"""Give every node a reason for each provider that passed it over, and group equal reasons."""

from dataclasses import replace

from placement import providers
from placement.analysis.findings import shape_math, unexplained
from placement.analysis.findings.context import Context
from placement.analysis.findings.log_reasons import KernelReasons
from placement.analysis.findings.passed_over import OfferedNode, PassedOverNode, find_passed_over
from placement.analysis.findings.reasons import Group, Groups, Reason
from placement.analysis.findings.refused import ParserReasons
from placement.analysis.kernels.types import FinalKernel
from placement.model.graph import Node
from placement.providers import (
    CPU,
)
from placement.record import Provider

_UNCONFIRMED = "The log has no list of placements to confirm where the nodes went."
_RENAMED = "The kernels have other names than the lines, and were matched by operator and count."


def explain_fallbacks(context: Context, groups: Groups) -> dict[FinalKernel, Group]:
    """Returns each kernel's group under the last provider that passed it over."""
    passed_over = find_passed_over(context)
    owners: dict[FinalKernel, Group] = {}
    for provider in context.active_providers():
        passed_over = [passed for passed in passed_over if passed.provider != provider.name]
        if provider.name == CPU:
            break
        own, leads = _reasons(context, provider, passed_over)
        answered: set[Node] = set()
        for passed, lead in leads.items():
            group = groups.of(provider.name, lead)
            if passed.kernel:
                owners[passed.kernel] = group
                group.kernels[passed.kernel] = None
            if not passed.members:
                group.count(lead)
                kernel = None if passed.renamed else passed.kernel
                name = kernel.name if kernel else passed.offered_as[0].names[0]
                group.names[name] = None
            stated = {
                offered.member: own[offered] for offered in passed.offered_as if offered in own
            }
            for node in passed.members:
                if node not in answered:
                    answered.add(node)
                    reason = lead if lead.follows else stated.get(node, lead)
                    group = groups.of(provider.name, reason)
                    group.count(reason)
                    group.nodes[node] = reason
    return owners


def _reasons(
    context: Context, provider: Provider, passed_over: list[PassedOverNode]
) -> tuple[dict[OfferedNode, Reason], dict[PassedOverNode, Reason]]:
    """The reasons that were given for single nodes, and the one that leads for each passed."""
    name = provider.name
    reader = (
        ParserReasons(context, provider)
        if providers.get(name).has_parser
        else KernelReasons(context, name)
    )
    own: dict[OfferedNode, Reason] = {}
    leads: dict[PassedOverNode, Reason] = {}
    for passed in passed_over:
        stated = {
            offered: reason for offered in passed.offered_as if (reason := reader.stated(offered))
        }
        if passed.provider is None or passed.renamed:
            doubt = _RENAMED if passed.renamed else _UNCONFIRMED
            stated = {
                offered: replace(reason, evidence="inferred", basis=f"{reason.basis} {doubt}")
                for offered, reason in stated.items()
            }
        own |= stated
        if stated:
            leads[passed] = min(stated.values(), key=lambda reason: reason.kind == "shape_math")
        elif isinstance(reader, KernelReasons) and (implied := reader.implied(passed)):
            leads[passed] = implied
    if isinstance(reader, ParserReasons):
        leads |= reader.by_elimination(passed_over, leads)
    else:
        leads |= shape_math.find_dragged(passed_over, leads)
    for passed in passed_over:
        added = passed.kernel and passed.kernel.role == "inserted"
        if passed not in leads and passed.provider and not added:
            leads[passed] = unexplained.explain(name, passed.offered_as[0].op)
    return own, leads
