"""ORT's assignment record: which provider claimed which nodes, before later fusions."""

from collections.abc import Sequence
from typing import NamedTuple


class ClaimedNode(NamedTuple):
    op: str
    name: str
    output: str | None = None  # its first output, known only from a provider's dumped engines


class Claim(NamedTuple):
    """An entry of ORT's assignment record: one node, or the members of an engine."""

    provider: str
    nodes: Sequence[ClaimedNode]
    engine: str | None = (
        None  # the fused kernel's name, known only from a provider's dumped engines
    )
