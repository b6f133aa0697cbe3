"""Give every node a reason for each provider that passed it over, and group equal reasons."""

from dataclasses import replace

from placement.analysis.findings import shape_math, unexplained
from placement.analysis.findings.context import Context
from placement.analysis.findings.log_reasons import KernelProvider
from placement.analysis.findings.passed_over import OfferedNode, PassedOverNode, find_passed_over
from placement.analysis.findings.reasons import Group, Groups, Reason
from placement.analysis.findings.refused import TensorRT
from placement.analysis.kernels.types import FinalKernel
from placement.model.graph import Node
from placement.providers import CPU, TENSORRT
from placement.record import Provider

_UNCONFIRMED = "The log has no list of placements to confirm where the nodes went."
_RENAMED = "The kernels have other names than the lines, and were matched by operator and count."


def explain_fallbacks(context: Context, groups: Groups) -> dict[FinalKernel, Group]:
    """Returns each kernel's group under the last provider that passed it over."""
    suspects = find_passed_over(context)
    owners: dict[FinalKernel, Group] = {}
    for provider in context.active_providers():
        suspects = [suspect for suspect in suspects if suspect.provider != provider.name]
        if provider.name == CPU:
            break
        own, leads = _reasons(context, provider, suspects)
        answered: set[Node] = set()
        for suspect, lead in leads.items():
            group = groups.of(provider.name, lead)
            if suspect.kernel:
                owners[suspect.kernel] = group
                group.kernels[suspect.kernel] = None
            if not suspect.members:
                group.count(lead)
                kernel = None if suspect.renamed else suspect.kernel
                name = kernel.name if kernel else suspect.guises[0].names[0]
                group.names[name] = None
            stated = {guise.member: own[guise] for guise in suspect.guises if guise in own}
            for node in suspect.members:
                if node not in answered:
                    answered.add(node)
                    reason = lead if lead.follows else stated.get(node, lead)
                    group = groups.of(provider.name, reason)
                    group.count(reason)
                    group.nodes[node] = reason
    return owners


def _reasons(
    context: Context, provider: Provider, suspects: list[PassedOverNode]
) -> tuple[dict[OfferedNode, Reason], dict[PassedOverNode, Reason]]:
    """The reasons that were given for single nodes, and the one that leads for each suspect."""
    name = provider.name
    reader = TensorRT(context, provider) if name == TENSORRT else KernelProvider(context, name)
    own: dict[OfferedNode, Reason] = {}
    leads: dict[PassedOverNode, Reason] = {}
    for suspect in suspects:
        stated = {guise: reason for guise in suspect.guises if (reason := reader.stated(guise))}
        if suspect.provider is None or suspect.renamed:
            doubt = _RENAMED if suspect.renamed else _UNCONFIRMED
            stated = {
                guise: replace(reason, evidence="inferred", basis=f"{reason.basis} {doubt}")
                for guise, reason in stated.items()
            }
        own |= stated
        if stated:
            leads[suspect] = min(stated.values(), key=lambda reason: reason.kind == "shape_math")
        elif isinstance(reader, KernelProvider) and (implied := reader.implied(suspect)):
            leads[suspect] = implied
    if isinstance(reader, TensorRT):
        leads |= reader.by_elimination(suspects, leads)
    else:
        leads |= shape_math.find_dragged(suspects, leads)
    for suspect in suspects:
        added = suspect.kernel and suspect.kernel.role == "inserted"
        if suspect not in leads and suspect.provider and not added:
            leads[suspect] = unexplained.explain(name, suspect.guises[0].op)
    return own, leads
