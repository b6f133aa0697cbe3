"""Phrases that several findings share."""

import shlex
from collections import Counter
from collections.abc import Iterable

from placement.record import Record
from placement.render.text import join_words

CAPTURE_THE_LOG = (
    "Capture ONNX Runtime's log at severity 0 and import it, or run placement plan on the model"
)


def some_of(words: Iterable[str], most: int = 3) -> str:
    """Such as "A, B, C and 2 more"."""
    unique = list(dict.fromkeys(words))
    if len(unique) > most + 1:
        unique = [*unique[:most], f"{len(unique) - most:,} more"]
    return join_words(unique)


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


def model_argument(record: Record) -> str:
    return shlex.quote(record.model.path or record.model.name) if record.model else "MODEL"
