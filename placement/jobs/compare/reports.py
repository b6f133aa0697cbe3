"""Each configuration's report. It has a process of its own, since it needs ORT's profiler."""

from collections import Counter
from dataclasses import replace

from placement.analysis.partition import placed_nodes
from placement.common.errors import PlacementError
from placement.jobs.compare.feeds import ModelFeed
from placement.jobs.compare.timed_session import TimedSession
from placement.jobs.measure import measure
from placement.providers import display_name
from placement.record import Record
from placement.runtime.ort import start_ort


def refuse_if_unavailable(entrant: TimedSession) -> None:
    first = entrant.result.providers[0]
    if first.status != "active":
        entrant.fail(f"{display_name(first.name)} did not load: {first.detail}", "unavailable")
        entrant.result.advice = first.advice


def add_report(entrant: TimedSession) -> None:
    result = entrant.result
    try:
        record = report_on(entrant, entrant.diet)
    except PlacementError as error:
        entrant.fail(str(error))
        return
    result.providers = record.providers
    refuse_if_unavailable(entrant)
    if not entrant.ok:
        return
    result.record = record
    if record.outcome != "ok":
        entrant.fail(record.error or record.outcome)
        serious = (finding for finding in record.findings if finding.kind != "provider_unavailable")
        result.advice = next((f.advice for f in serious if f.severity == "error"), "")
    if record.outcome == "session_failed":
        return
    counts = Counter(node.provider or "unknown" for node in placed_nodes(record.nodes))
    order = [*(provider.name for provider in record.providers), *counts]
    result.nodes = {name: counts[name] for name in order if counts[name]}
    result.copies = sum(kernel.role == "copy" for kernel in record.kernels)
    result.engines = sum(kernel.engine for kernel in record.kernels)
    result.copy_share = time_share(record, "copies")
    result.notes += [
        f"It was timed without {display_name(provider.name)}, which did not load."
        for provider in record.providers
        if provider.status != "active" and entrant.ok
    ]


def report_on(entrant: TimedSession, diet: ModelFeed) -> Record:
    with start_ort(replace(entrant.options, inputs=diet.options)) as ort:
        record = measure(ort, entrant.subject)
    if diet.borrowed:
        record.command = None
    return record


def time_share(record: Record, category: str) -> float | None:
    shares = record.timing.shares if record.timing else []
    return sum(row.share for row in shares if row.category == category) if shares else None
