"""A profile's events as columns of numbers, with each distinct name and shape kept once."""

from array import array
from collections import defaultdict
from collections.abc import Hashable
from dataclasses import dataclass
from itertools import count
from typing import NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from placement.common.errors import PlacementError
from placement.evidence import limits
from placement.evidence.profile.names import read_names
from placement.evidence.profile.scan import EventReader

Ints = NDArray[np.int64]
Mask = NDArray[np.bool_]
_T = TypeVar("_T", bound=Hashable)
UNKNOWN = -1
# Beyond this a float no longer holds whole numbers, and sums could overflow.
_LARGEST_NUMBER = 2**53


class Identity(NamedTuple):
    category: str
    name: str
    op: str
    provider: str
    node_index: int | None


@dataclass(slots=True)
class Events:
    """One row an event, in the file's order."""

    identities: list[Identity]
    shapes: list[bytes]  # JSON, left undecoded
    dropped: int | None  # what ORT says its cap left out
    other_readings: dict[str, str]  # of names whose backslashes are in doubt
    identity: Ints
    thread: Ints
    start: Ints
    us: Ints
    output_bytes: Ints  # or UNKNOWN
    activation_bytes: Ints  # or UNKNOWN
    input_shapes: Ints
    output_shapes: Ints

    def of(self, wanted: list[bool]) -> Mask:
        """The rows whose identity is wanted."""
        return np.array(wanted, dtype=np.bool_)[self.identity]

    def named(self, *names: str) -> Mask:
        return self.of([one.category != "Node" and one.name in names for one in self.identities])


def _numbering() -> defaultdict[_T, int]:
    return defaultdict(count().__next__)


def _whole_numbers(column: "array[float]") -> Ints:
    numbers = np.asarray(column)
    is_sound = (numbers >= 0) & (numbers < _LARGEST_NUMBER)
    return np.where(is_sound, numbers.round(), UNKNOWN).astype(np.int64)


def read_events(reader: EventReader) -> Events:
    identities: defaultdict[tuple[str, str, str, str, int | None, int | None], int] = _numbering()
    threads: defaultdict[int | str, int] = _numbering()
    shapes: defaultdict[bytes, int] = _numbering()
    columns = [array("d") for _ in range(8)]
    total = 0
    dropped = None
    for batch in reader.batches():
        total += len(batch)
        if total > limits.MAX_EVENTS:
            raise PlacementError(
                f"{reader.file.path} has more than the limit of {limits.MAX_EVENTS:,} events; "
                "capture fewer runs"
            )
        args = [event.args for event in batch]
        keys = [
            (event.cat, event.name, one.op_name, one.provider, one.node_index, one.graph_index)
            for event, one in zip(batch, args, strict=True)
        ]
        columns[0].extend(map(identities.__getitem__, keys))
        columns[1].fromlist([threads[event.tid] for event in batch])
        columns[2].fromlist([event.ts for event in batch])
        columns[3].fromlist([event.dur for event in batch])
        columns[4].fromlist([one.output_size for one in args])
        columns[5].fromlist([one.activation_size for one in args])
        columns[6].fromlist([shapes[bytes(one.input_type_shape)] for one in args])
        columns[7].fromlist([shapes[bytes(one.output_type_shape)] for one in args])
        dropped = next(filter(None, [one.dropped_event_count for one in args]), dropped)

    written = {name for identity in identities for name in identity[1:3]}
    meant, other_readings = read_names(written, reader.in_ort_layout, reader.has_memory_stats)
    decoded = [
        Identity(cat, meant.get(name, name), meant.get(op, op), ep, old if new is None else new)
        for cat, name, op, ep, new, old in identities
    ]
    return Events(decoded, list(shapes), dropped, other_readings, *map(_whole_numbers, columns))
