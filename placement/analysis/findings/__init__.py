"""Causes, one a file, ranked by what they cost."""

from placement import providers
from placement.analysis.findings import (
    engines,
    failure,
    first_run,
    grouped,
    missing_shape,
    new_shapes,
    outside_nodes,
    provider_order,
    python_retry,
    releases,
    unavailable,
    unexplained,
)
from placement.analysis.findings.context import Context
from placement.record import Cost, Finding

__all__ = ["Context", "add_findings"]

_WHOLE_RUN = (
    unavailable,
    python_retry,
    failure,
    missing_shape,
    provider_order,
    unexplained,
    engines,
    new_shapes,
    first_run,
    outside_nodes,
)
_SEVERITIES = ("error", "warning", "info")
# A copy costs about 10 µs whatever its size, in which a PCIe link moves this much.
_BYTES_PER_COPY = 100_000


def add_findings(context: Context) -> None:
    found = grouped.find(context)
    releases.add_releases(found, context)
    findings = [finding for cause in _WHOLE_RUN for finding in cause.find(context)]
    for finding in findings:
        finding.advice = context.advice_for(finding)
    for provider in context.record.providers:
        findings += providers.get(provider.name).findings(context)
    findings += [finding for finding, _ in found]
    releases.credit_tables(findings, context)
    findings.sort(key=_rank)
    for number, finding in enumerate(findings):
        finding.id = f"f{number}"
    grouped.add_answers(found, context)
    context.record.findings = findings


def _rank(finding: Finding) -> tuple[float, ...]:
    if finding.severity == "error":
        return (0,)  # in the order in which they happened
    cost = finding.cost or Cost()
    us = (cost.cpu_us or 0) + (cost.copy_us or 0)
    copies = cost.copies if cost.copies_per_run is None else cost.copies_per_run
    traffic = (cost.bytes or 0) + copies * _BYTES_PER_COPY
    if finding.evidence == "unknown" and not cost.kernels:
        traffic = 0  # these copies most likely belong to the other findings
    size = len(finding.nodes) + len(finding.names)
    return _SEVERITIES.index(finding.severity), -us, -traffic, -cost.kernels, -size
