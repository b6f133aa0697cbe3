"""The summary in the terminal: one screen, most important first."""

from collections.abc import Iterator
from typing import IO

from msgspec.structs import replace
from rich.console import RenderableType
from rich.table import Table
from rich.text import Text

from placement.common.text import format_bytes, format_share, format_us, plural, printable
from placement.providers import display_name
from placement.record import Finding, Record, Timing
from placement.render.console import (
    findings_table,
    labelled,
    make_console,
    mode_label,
    page_line,
    print_lines,
)
from placement.render.labels import list_inputs
from placement.render.overview import (
    group_unavailable,
    is_healthy,
    names_of,
    on_emulator,
    plan_leads,
    profiler_note,
)

_SCREEN_LINES = 40
_MOST_OPERATORS, _MOST_NOTES = 4, 3


def print_summary(record: Record, stream: IO[str], page: str | None) -> None:
    console = make_console(stream)
    for most in (6, 4, 3, 2, 1):
        parts = list(_summary(record, most, page))
        if sum(len(console.render_lines(part)) for part in parts) <= _SCREEN_LINES:
            break
    print_lines(stream, parts)


def _summary(record: Record, most_findings: int, page: str | None) -> Iterator[RenderableType]:
    yield _title(record)
    own = most_findings if record.plan is None else min(most_findings, 2)
    if record.plan and plan_leads(record):
        yield from _unavailable(record)
        yield ""
        yield from _view(record.plan, most_findings, with_inputs=False)
        yield ""
        yield from _view(record, own, with_unavailable=False)
    else:
        yield from _view(record, own)
        if record.plan:
            yield ""
            yield from _view(record.plan, most_findings, with_inputs=False)
    notes = [*record.notes, *(record.plan.notes if record.plan else ())]
    rows = [("Note", note) for note in list(dict.fromkeys(notes))[:_MOST_NOTES]]
    if len(set(notes)) > _MOST_NOTES:
        rows.append(("", f"{plural(len(set(notes)) - _MOST_NOTES, 'more note')} on the page"))
    yield ""
    if rows:
        yield labelled(rows)
    yield from page_line(page)


def _title(record: Record) -> Text:
    environment = record.environment
    build = ""
    if environment and environment.ort_version:
        distributions = " + ".join(environment.ort_distributions)
        build = (
            f"{distributions or 'ONNX Runtime ' + environment.ort_version} in {environment.python}"
        )
        if record.options.get("ort"):
            build = f"for ONNX Runtime {environment.ort_version}, from its tables"
    name = record.model.name if record.model else "No model"
    return Text.assemble((printable(name), "bold"), "  ", (printable(build), "dim"))


def _view(
    record: Record, most_findings: int, with_inputs: bool = True, with_unavailable: bool = True
) -> Iterator[RenderableType]:
    yield Text.assemble(mode_label(record.mode), "  ", (printable(record.verdict), "bold"))
    # A provider that did not load explains everything below, so it comes first.
    if with_unavailable:
        yield from _unavailable(record)
    if record.kernels:
        yield ""
        yield _providers(record)
        note, distorted = profiler_note(record)
        if note:
            yield Text(note, "yellow" if distorted else "dim")
    if with_inputs and (rows := [*_times(record), *_inputs(record)]):
        yield ""
        yield labelled(rows)
    others = [f for f in record.findings if f.kind != "provider_unavailable"]
    yield from _findings(record, others, most_findings)


def _unavailable(record: Record) -> Iterator[Table]:
    findings = {f.provider: f for f in record.findings if f.kind == "provider_unavailable"}
    for group in group_unavailable(record):
        first, *others = (provider.name for provider in group)
        if others and first in findings:
            message = findings[first].message.replace(display_name(first), names_of(group), 1)
            findings[first] = replace(findings[first], message=message)
            findings = {name: each for name, each in findings.items() if name not in others}
    if findings:
        yield findings_table(list(findings.values()))


def _providers(record: Record) -> Table:
    shares = record.timing.shares if record.timing else []
    times = {row.provider if row.category == "compute" else row.category: row for row in shares}
    table = Table(box=None, pad_edge=False, header_style="dim")
    table.add_column("Provider", no_wrap=True)
    counted = ["Offered", "Took"] if record.nodes else []
    for heading in (*counted, "Kernels", "Regions", *(("Time", "Share") if shares else ())):
        table.add_column(heading, justify="right", no_wrap=True)
    table.add_column()

    def add(label: str, key: str, numbers: list[int | None], remark: str = "") -> None:
        row = times.get(key)
        cells = ["" if n is None else f"{n:,}" for n in numbers[0 if counted else 2 :]]
        if shares:
            cells += [format_us(row.us), format_share(row.share)] if row else ["", ""]
        if row and row.launch_only:
            remark = "host launch time, not device time"
        table.add_row(printable(label), *cells, Text(remark, "dim"))

    for provider in record.providers:
        if provider.status == "active":
            name = provider.name
            kernels = [k for k in record.kernels if k.provider == name and k.role != "copy"]
            regions = sum(p.provider == name for p in record.partitions)
            numbers = [provider.offered, provider.taken, len(kernels), regions or None]
            add(display_name(name), name, numbers, provider.basis.replace("observed", ""))
    if copies := [b for b in record.boundaries if b.copy]:
        sized = [
            b.bytes * b.per_run for b in copies if b.bytes is not None and b.per_run is not None
        ]
        moved = f"{'at least ' * (len(sized) < len(copies))}{format_bytes(sum(sized))} a run"
        add("copies", "copies", [None, None, len(copies), None], moved if sized else "")
    if "outside" in times:
        add("outside nodes", "outside", [None] * 4)
    return table


def _times(record: Record) -> Iterator[tuple[str, str]]:
    timing = record.timing or Timing()
    if latency := timing.latency:
        figures = {"median": latency.median_us, "min": latency.min_us, "mean": latency.mean_us}
        spread = [
            f"{k} {format_us(us)}"
            for k, us in (figures | {"p95": latency.p95_us}).items()
            if us is not None
        ]
        profiler = ("on" if latency.profiled else "off") + on_emulator(record)
        yield "Latency", f"{', '.join(spread)} ({plural(latency.runs, 'run')}, profiler {profiler})"
    start = {"session": timing.session_us, "first run": timing.first_run_us}
    parts = [f"{name} {format_us(us)}" for name, us in start.items() if us is not None]
    if timing.peak_memory_bytes:
        parts.append(f"peak memory {format_bytes(timing.peak_memory_bytes)}")
    if parts:
        yield "Start", ", ".join(parts)
    several = len({row.provider for row in record.operators}) > 1
    slowest = [
        f"{row.op}{f' on {display_name(row.provider)}' * several} {format_share(row.share)}"
        for row in record.operators[:_MOST_OPERATORS]
        if row.share
    ]
    if slowest:
        yield "Slowest", ", ".join(slowest)


def _inputs(record: Record) -> Iterator[tuple[str, str]]:
    generated = all(entry.source == "generated" for entry in record.inputs)
    if record.inputs:
        origin = " (assumed)" if record.mode == "planned" else " (generated)"
        yield "Inputs", list_inputs(record.inputs) + origin * generated


def _findings(record: Record, findings: list[Finding], most: int) -> Iterator[RenderableType]:
    serious = [finding for finding in findings if finding.severity != "info"]
    shown = serious[:most]
    # What is expected stays folded away, unless it is all there is to say.
    remarks = [f for f in findings if f.severity == "info" and f.kind != "shape_math"]
    shown += [] if serious or record.plan else remarks[: most - 1]
    healthy = is_healthy(record)
    if shown or healthy:
        yield ""
    if healthy:
        yield Text("Nothing to fix.", "bold green")
    if shown:
        yield findings_table(shown, record)
    if rest := [finding for finding in findings if finding not in shown]:
        text = f"{plural(len(rest), 'more finding')} on the page: "
        text += "; ".join(finding.message for finding in rest[:3])
        yield Text(printable(text), "dim", no_wrap=True, overflow="ellipsis")
