"""A comparison's figures as every view words them."""

from placement.analysis.noise import MARGIN, RISK, Ratio
from placement.analysis.output_difference import OutputDifference
from placement.comparison import Comparison, Configuration
from placement.render.text import format_bytes, format_share, plural
from placement.runtime.providers import display_name

TIMES = "\N{MULTIPLICATION SIGN}"
_MOST_INPUTS = 4


def times(factor: float) -> str:
    digits = 0 if factor >= 99.5 else 1 if factor >= 9.95 else 2
    return f"{factor:,.{digits}f}{TIMES}"


def format_rate(per_second: float | None) -> str:
    if per_second is None:
        return "-"
    return f"{per_second:,.0f}" if per_second >= 99.5 else f"{per_second:.3g}"


def describe_speed(ratio: Ratio | None) -> str:
    """Never a figure that the noise test does not back."""
    if ratio is None:
        return ""
    if ratio.faster:
        return f"{times(1 / ratio.median)} faster"
    return f"{times(ratio.median)} slower" if ratio.slower else "within noise"


def describe_difference(difference: OutputDifference) -> str:
    name = difference.name
    match difference.kind:
        case "equal":
            return f"identical, with {difference.nans:,} NaN" if difference.nans else "identical"
        case "shape":
            return f"{name} has shape {difference.shape}, not {difference.reference_shape}"
        case "not_finite":
            return f"NaN or infinity differs in {plural(difference.not_finite, 'value')} of {name}"
        case "missing":
            return f"{name} is missing"
        case "extra":
            return f"identical, and {name} is new"
    if difference.max_abs is None:
        return f"{plural(difference.differing or 0, 'string')} changed in {name}"
    scale = format_share(difference.relative)
    of_peak = "" if difference.relative is None else f" ({scale} of its peak)"
    return f"up to {difference.max_abs:.3g} in {name}{of_peak}"


def describe_outputs(entry: Configuration, comparison: Comparison) -> str:
    if len(comparison.timed) < 2:
        return ""
    if entry is comparison.timed[0]:
        return "reference"
    if entry.largest_difference is None:
        return "not compared: other inputs"
    return describe_difference(entry.largest_difference)


def describe_nodes(entry: Configuration) -> str:
    return ", ".join(f"{display_name(name)} {count:,}" for name, count in entry.nodes.items())


def describe_copies(entry: Configuration) -> str:
    share = f" ({format_share(entry.copy_share)})" if entry.copies and entry.copy_share else ""
    return "-" if entry.copies is None else f"{entry.copies:,}{share}"


def describe_gpu(entry: Configuration) -> str:
    if (gpu := entry.gpu) is None:
        return ""
    memory = [] if gpu.memory_bytes is None else [format_bytes(gpu.memory_bytes)]
    busy = [] if gpu.utilisation is None else [f"{format_share(gpu.utilisation)} busy"]
    return ", ".join([gpu.name, *memory, *busy])


def describe_inputs(comparison: Comparison) -> str:
    inputs = (comparison.timed or comparison.configurations)[0].inputs
    shown = [
        f"{entry.name} {entry.dtype}{'' if entry.shape is None else entry.shape}".replace(", ", ",")
        for entry in inputs[:_MOST_INPUTS]
    ]
    rest = len(inputs) - len(shown)
    return ", ".join(shown + [f"{rest} more"] * bool(rest)) or "none"


def describe_method(comparison: Comparison) -> str:
    return (
        f"{plural(comparison.trial.rounds, 'round')} of turns in shuffled order, profiler off. "
        f"A difference counts when it is over {MARGIN:.0%} by a sign test at {1 - RISK:.0%}."
    )


def list_left_out(comparison: Comparison) -> list[tuple[list[str], Configuration]]:
    """The labels of those that were not timed for one reason, with the first of them."""
    groups: dict[tuple[str, str | None], tuple[list[str], Configuration]] = {}
    for entry in comparison.configurations:
        if entry.status != "ok":
            groups.setdefault((entry.status, entry.error), ([], entry))[0].append(entry.label)
    return list(groups.values())


def title_of(comparison: Comparison) -> str:
    paths = dict.fromkeys(entry.model for entry in comparison.configurations)
    return " · ".join(dict.fromkeys(path.replace("\\", "/").rpartition("/")[2] for path in paths))


def all_notes(comparison: Comparison) -> list[str]:
    notes = list(comparison.notes)
    for entry in comparison.configurations:
        own = list(entry.notes)
        own += [
            f"It failed at {comparison.trial.dimension}={point.size}: {point.error}"
            for point in entry.sweep
            if point.error
        ]
        own += [
            f"It failed under load from {plural(point.concurrency, 'thread')}: {point.error}"
            for point in entry.load
            if point.error
        ]
        notes += [f"{entry.label}: {note}" for note in dict.fromkeys(own)]
    return notes
