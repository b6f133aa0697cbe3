"""Causes, one a file, ranked by what they cost."""

from placement.analysis.findings import failure, missing_shape, unavailable
from placement.analysis.findings.situation import Situation

__all__ = ["Situation", "add_findings"]


def add_findings(situation: Situation) -> None:
    findings = [
        finding
        for cause in (unavailable, failure, missing_shape)
        for finding in cause.find(situation)
    ]
    for number, finding in enumerate(findings):
        finding.id = f"f{number}"
    situation.record.findings = findings
