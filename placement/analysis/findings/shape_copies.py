"""Shape arithmetic on CPU is harmless, until the copies of its results take much of the run."""

from placement.analysis.findings.costs import Costs
from placement.analysis.findings.host_input import REAL_SHARE
from placement.analysis.findings.reasons import Groups, Reason
from placement.providers import display_name


def split_off(groups: Groups, costs: Costs) -> None:
    for group in groups.all():
        if group.reason.kind != "shape_math":
            continue
        copies = [kernel for kernel in group.charged if kernel.role == "copy"]
        cost = costs.cost(copies)
        if cost is None or (cost.share or 0) < REAL_SHARE:
            continue
        reason = Reason(
            "shape_copies",
            None,
            f"Copying results of shape arithmetic to {display_name(group.provider or '')} takes a "
            "real share of the run",
            "observed",
            "The profile's times for these copies, which can include waiting for the device.",
            "Export with fixed input shapes, so that the arithmetic is done at load",
        )
        if not group.evidence:
            groups.remove(group)
        group.charged = [kernel for kernel in group.charged if kernel.role != "copy"]
        groups.of(group.provider, reason).charged = copies
