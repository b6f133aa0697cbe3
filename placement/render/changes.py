"""Marks that another job lays over a report's page."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Changes:
    """The page lists these nodes, labels them on the graph and opens on them."""

    heading: str
    lines: Sequence[str]  # a summary, as plain text
    labels: Mapping[str, str]  # by node id, such as "CUDA → CPU"
