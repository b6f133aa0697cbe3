"""The figures that open the page and the Markdown: who took what, and where the time went."""

from collections import Counter
from dataclasses import dataclass

from placement.common.text import format_bytes, format_us, join_words, plural, times
from placement.providers import CPU, display_name
from placement.record import Finding, Node, Provider, Record, TimeShare, Timing
from placement.render.palette import providers_in

LAUNCH_NOTE = (
    "Host launch time, not time on the device. A copy to the host includes the wait for the device."
)
_WITHOUT_PROVIDER = {"folded": "folded at load", "removed": "removed"}
_TIME_LABELS = {"copies": "Copies", "outside": "Outside nodes"}
_DISTORTED = 1.5  # a profiled run over a plain one
_UNTRACED = "not traced to one provider"
_FAILURES = {
    "ok": None,
    "run_failed": "The run failed",
    "session_failed": "ORT could not create a session",
}

Numbered = list[tuple[int, Finding]]  # from 1, by place in the record's list


@dataclass(frozen=True)
class ProviderRow:
    provider: Provider
    count: int | None  # of the overview's unit
    share: float | None
    time: TimeShare | None


@dataclass(frozen=True)
class Figure:
    label: str
    value: str
    detail: str = ""


@dataclass(frozen=True)
class Overview:
    unit: str  # "node", or "kernel" where there is no model
    providers: list[ProviderRow]
    unplaced: dict[str, int]  # nodes without a provider, by what became of them
    other_times: list[tuple[str, TimeShare]]  # copies, and time outside nodes
    figures: list[Figure]
    launch_only: bool


def is_counted(node: Node) -> bool:
    return node.op != "Constant" and not node.call


def is_problem(finding: Finding) -> bool:
    return finding.severity != "info"


def is_healthy(record: Record) -> bool:
    """Without kernels nothing is known of the placement, so no finding is not good news."""
    complete = record.outcome == "ok" and record.kernels and not unavailable_providers(record)
    # In a capture from elsewhere, a provider that failed to load may have left no trace.
    if record.mode == "imported" and [provider.name for provider in record.providers] == [CPU]:
        return False
    placed = all(kernel.provider for kernel in record.kernels)
    return bool(complete) and placed and not any(map(is_problem, record.findings))


def title_of(record: Record) -> str:
    return record.model.name if record.model else "Imported evidence"


def unavailable_providers(record: Record) -> list[Provider]:
    return [provider for provider in record.providers if provider.status == "unavailable"]


def group_unavailable(record: Record) -> list[list[Provider]]:
    """Those that one cause stops, such as a missing driver, are told of together."""
    groups: dict[tuple[str, ...], list[Provider]] = {}
    for provider in unavailable_providers(record):
        groups.setdefault((provider.basis, provider.detail, provider.advice), []).append(provider)
    return list(groups.values())


def names_of(providers: list[Provider]) -> str:
    return join_words([display_name(provider.name) for provider in providers])


def unavailable_heading(group: list[Provider]) -> str:
    return f"{names_of(group)} {'were' if group[1:] else 'was'} requested and did not load"


def plan_leads(record: Record) -> bool:
    """With no accelerator at all, the run on CPU says nothing of placement, and the plan does."""
    on_cpu = all(p.name == CPU for p in record.providers if p.status == "active")
    return bool(on_cpu and record.outcome == "ok" and record.plan and record.plan.kernels)


def is_emulated(record: Record) -> bool:
    return any(provider.emulated for provider in record.providers)


def on_emulator(record: Record) -> str:
    """To follow a time."""
    return ", on an emulator" * is_emulated(record)


def profiler_note(record: Record) -> tuple[str, bool]:
    """What the table of times is a table of, and whether that should be a warning."""
    if not (record.timing and record.timing.shares):
        return "", False
    note, distorted = _against_latency(record.timing)
    if emulated := names_of([provider for provider in record.providers if provider.emulated]):
        return f"{emulated} ran on an emulator, whose times say nothing of the device. {note}", True
    return note, distorted


def _against_latency(timing: Timing) -> tuple[str, bool]:
    total, latency = sum(row.us for row in timing.shares), timing.latency
    note = "Times are from profiled runs"
    if not (latency and latency.median_us) or latency.profiled:
        return f"{note}, which are slower than plain ones.", False
    both = f"{format_us(total)}, against {format_us(latency.median_us)} with the profiler off"
    if total < _DISTORTED * latency.median_us:
        return f"{note}: {both}.", False
    factor = times(total / latency.median_us)
    return f"{note}, which took {factor} as long: {both}. That distorts times and shares.", True


def describe_failure(record: Record) -> str | None:
    return _FAILURES.get(record.outcome, f"The outcome was {record.outcome}")


def list_findings(record: Record) -> tuple[Numbered, Numbered]:
    """The problems, and those for information. Providers that did not load are told apart."""
    missing = {provider.name for provider in unavailable_providers(record)}
    findings = [
        (number, finding)
        for number, finding in enumerate(record.findings, 1)
        if not (finding.kind == "provider_unavailable" and finding.provider in missing)
    ]
    return (
        [entry for entry in findings if is_problem(entry[1])],
        [entry for entry in findings if not is_problem(entry[1])],
    )


def launch_only_providers(record: Record) -> set[str]:
    shares = record.timing.shares if record.timing else []
    return {share.provider for share in shares if share.launch_only and share.provider}


def summarise(record: Record) -> Overview:
    nodes = [node for node in record.nodes if is_counted(node)]
    if nodes:
        counts = Counter(node.provider for node in nodes if node.provider)
    else:
        counts = Counter(kernel.provider for kernel in record.kernels if kernel.role != "copy")
    unplaced = Counter(
        _WITHOUT_PROVIDER.get(node.fate, _UNTRACED) for node in nodes if not node.provider
    )
    total = counts.total() + unplaced[_UNTRACED]
    shares = record.timing.shares if record.timing else []
    compute = {share.provider: share for share in shares if share.category == "compute"}
    requested = {provider.name: provider for provider in record.providers}
    rows = []
    for name in providers_in(record):
        provider = requested.get(name) or Provider(name=name, status="active")
        known = bool(counts) and (provider.status == "active" or name in counts)
        count, share = (counts[name], counts[name] / total) if known else (None, None)
        rows.append(ProviderRow(provider, count, share, compute.get(name)))
    return Overview(
        unit="node" if nodes else "kernel",
        providers=rows,
        unplaced=unplaced,
        other_times=[
            (_TIME_LABELS.get(s.category, s.category), s) for s in shares if s.category != "compute"
        ],
        figures=[*_timing_figures(record), *_partition_figures(record)],
        launch_only=any(share.launch_only for share in shares),
    )


def _timing_figures(record: Record) -> list[Figure]:
    timing = record.timing
    if timing is None:
        return []
    figures = []
    if latency := timing.latency:
        runs = plural(latency.runs, "profiled run" if latency.profiled else "run")
        figures.append(
            Figure(
                "Latency", format_us(latency.median_us), f"median of {runs}{on_emulator(record)}"
            )
        )
    if timing.first_run_us is not None:
        load = "" if timing.session_us is None else f"after {format_us(timing.session_us)} to load"
        figures.append(Figure("First run", format_us(timing.first_run_us), load))
    elif timing.session_us is not None:
        figures.append(Figure("Load", format_us(timing.session_us), "to create the session"))
    return figures


def _partition_figures(record: Record) -> list[Figure]:
    if not record.kernels:
        return []
    copies = sum(kernel.role == "copy" for kernel in record.kernels)
    figures = [Figure("Copies", f"{copies:,}", _copied(record) if copies else "to or from a GPU")]
    if record.timing is None:
        engines = Counter(kernel.provider for kernel in record.kernels if kernel.engine)
        if engines:
            owners = ", ".join(display_name(provider) for provider in engines)
            figures.append(Figure("Engines", f"{engines.total():,}", owners))
        if record.partitions:
            figures.append(Figure("Partitions", f"{len(record.partitions):,}", "connected regions"))
    return figures


def _copied(record: Record) -> str:
    crossings = [boundary for boundary in record.boundaries if boundary.copy]
    sizes = [
        boundary.bytes * (1 if boundary.per_run is None else boundary.per_run)
        for boundary in crossings
        if boundary.bytes is not None
    ]
    if not sizes:
        return "size not known"
    exact = len(sizes) == len(crossings) and all(each.per_run is not None for each in crossings)
    return f"{'' if exact else 'at least '}{format_bytes(sum(sizes))} a run"
