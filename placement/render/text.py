"""Numbers and names as every view words them."""

import re

from placement.record import Cost

# Control characters, and those that reorder the text around them.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]")


def printable(text: str) -> str:
    """Make a user's text safe on one line of a terminal."""
    return _UNPRINTABLE.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def _three_figures(value: float) -> str:
    return f"{value:,.{2 if value < 9.995 else 1 if value < 99.95 else 0}f}"


def format_us(us: float | None) -> str:
    if us is None:
        return "-"
    if us < 999.5:
        return f"{us:.0f} µs"
    return f"{_three_figures(us / 1e3)} ms" if us < 999_500 else f"{_three_figures(us / 1e6)} s"


def format_bytes(count: float | None) -> str:
    if count is None:
        return "-"
    for unit, size in (("GB", 1e9), ("MB", 1e6), ("kB", 1e3)):
        if count >= size * 0.9995:
            return f"{count / size:.{1 if count < 99.95 * size else 0}f} {unit}"
    return f"{count:.0f} B"


def format_share(share: float | None) -> str:
    """Never rounds some to none, or most to all."""
    if share is None:
        return "-"
    if 0 < share < 0.005:
        return "<1%"
    return ">99%" if 0.995 <= share < 1 else f"{share:.0%}"


def plural(count: int, one: str, many: str | None = None) -> str:
    return f"{count:,} {one if count == 1 else many or one + 's'}"


def join_words(words: list[str], conjunction: str = "and") -> str:
    if len(words) < 2:
        return "".join(words)
    return f"{', '.join(words[:-1])} {conjunction} {words[-1]}"


def cost_line(cost: Cost | None) -> str:
    """Such as "3 kernels on CPU, 6 copies, 4.9 MB and 1.80 ms a run (31%)"."""
    if cost is None:
        return ""
    counts = []
    if cost.kernels:
        counts.append(f"{plural(cost.kernels, 'kernel')} on CPU")
    if cost.copies:
        repeated = cost.copies_per_run is not None and round(cost.copies_per_run) != cost.copies
        crossings = f" ({cost.copies_per_run:,.0f} a run)" if repeated else ""
        counts.append(plural(cost.copies, "copy", "copies") + crossings)
    per_run = []
    if cost.bytes:
        per_run.append(("at least " if cost.unsized_copies else "") + format_bytes(cost.bytes))
    if cost.cpu_us or cost.copy_us:
        per_run.append(format_us((cost.cpu_us or 0) + (cost.copy_us or 0)))
    if per_run:
        share = "" if cost.share is None else f" ({format_share(cost.share)})"
        counts.append(f"{' and '.join(per_run)} a run{share}")
    return ", ".join(counts)
