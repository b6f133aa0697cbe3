"""Much of a run on an accelerator belongs to no node."""

from collections.abc import Iterator

from placement import providers
from placement.analysis.findings.context import Context
from placement.common.text import format_share, format_us
from placement.record import Finding

_LEAST_SHARE, _LEAST_US = 0.3, 500


def find(context: Context) -> Iterator[Finding]:
    shares = context.record.timing.shares if context.record.timing else []
    outside = next((row for row in shares if row.category == "outside"), None)
    if not (outside and context.accelerators()):
        return
    if outside.share < _LEAST_SHARE or outside.us < _LEAST_US:
        return
    launching = [row.provider for row in shares if row.launch_only and row.us]
    causes = "waiting for the device, " * bool(launching) + "moving inputs and outputs, profiling"
    advice = "Keep inputs and outputs on the device with IO binding"
    can_sync = any(providers.get(name).sync_variables for name in launching if name)
    if can_sync and context.record.mode == "measured":
        advice = "Run again with --sync, which gives the device's time to the nodes"
    yield Finding(
        kind="outside_nodes",
        severity="info",
        evidence="observed",
        message=f"{format_us(outside.us)} of a run ({format_share(outside.share)}) is in no node. "
        f"That is not placement; it can be {causes}",
        advice=advice,
        basis="The run's time less that of all its nodes. The profile does not divide it further.",
        facts={"us": outside.us, "share": outside.share},
    )
