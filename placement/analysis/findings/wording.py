"""Phrases that several findings share."""

from collections import Counter
from collections.abc import Iterable

from placement.analysis.findings.context import Context
from placement.common.text import join_words, some_of
from placement.providers import short_name

CAPTURE_THE_LOG = (
    "Capture ONNX Runtime's log at severity 0 and import it, or run placement plan on the model"
)


def commonest(ops: Counter[str]) -> str:
    return some_of(op for op, _ in ops.most_common())


def number_ranges(numbers: Iterable[int]) -> list[list[int]]:
    ranges: list[list[int]] = []
    for number in sorted(numbers):
        if ranges and ranges[-1][1] == number - 1:
            ranges[-1][1] = number
        else:
            ranges.append([number, number])
    return ranges


def ranges_text(ranges: list[list[int]]) -> str:
    return join_words([str(low) if low == high else f"{low} to {high}" for low, high in ranges])


def compare_without(provider: str, context: Context) -> str:
    """CPU is implied at the end of a list."""
    names = context.accelerators()
    everyone = ",".join(map(short_name, names))
    others = ",".join(short_name(name) for name in names if name != provider) or "cpu"
    return (
        f"See if the split pays: placement compare {context.model_argument()} "
        f"--providers {everyone} --providers {others}"
    )
