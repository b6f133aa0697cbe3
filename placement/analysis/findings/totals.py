"""A compiling provider's summary of its turn, where the evidence has no kernels to say more."""

from collections.abc import Iterator

from placement.analysis.findings.context import Context, compare_without
from placement.common.text import plural
from placement.evidence.log.types import SessionLog, Totals
from placement.providers import display_name
from placement.record import Finding

MANY_PARTITIONS = 4


def main_totals(log: SessionLog) -> dict[str, Totals]:
    """By provider. Each body has a line too, and the line does not say which graph it is on."""
    ranked = sorted(log.totals, key=lambda each: (each.partitions > 1, each.nodes or 0))
    return {each.provider: each for each in ranked}


def describe(totals: Totals) -> str:
    label = display_name(totals.provider)
    if totals.reason:
        return f"{label} took no nodes: {totals.reason}"
    partitions = plural(totals.partitions, "partition")
    if totals.nodes is None or totals.taken is None:
        return f"{label} took {partitions if totals.partitions else 'no nodes'}"
    share = f"{label} took {totals.taken:,} of {plural(totals.nodes, 'node')}"
    return f"{share} in {partitions}" if totals.partitions else share


def find(context: Context) -> Iterator[Finding]:
    failure = context.observed.failure
    if context.record.kernels or (failure and failure.outcome == "session_failed"):
        return
    for provider, totals in main_totals(context.log).items():
        if context.log.counts and totals.partitions:
            continue
        message, is_split = describe(totals), totals.partitions > 1
        if totals.partitions >= MANY_PARTITIONS:
            message += ", which is often slower than CPU alone"
        others = {each[:4] for each in context.log.totals if each.provider == provider}
        if len(others) > 1:
            message += f". The log has {plural(len(others) - 1, 'more such total')}"
        is_whole = totals.partitions == 1 and totals.taken == totals.nodes
        yield Finding(
            kind="engines",
            severity="warning" if is_split or not totals.partitions else "info",
            evidence="observed",
            provider=provider,
            message=message,
            advice="" if is_whole else totals.advice or _advice(totals, context),
            basis="The provider's own totals, which count nodes after basic optimisation.",
            facts={"partitions": totals.partitions, "nodes": totals.nodes, "taken": totals.taken},
            log=[totals.line],
        )


def _advice(totals: Totals, context: Context) -> str:
    compare = compare_without(totals.provider, context)
    if context.log.verbose:
        return compare
    which = "that cut it" if totals.partitions > 1 else "that it left"
    return (
        f"To find the nodes {which}, set both of ORT's loggers to verbose and import that log. "
        + compare * (totals.partitions > 0)
    ).strip()
