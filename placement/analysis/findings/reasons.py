"""Why one provider passed one node over, and the nodes that share a reason."""

from collections import Counter
from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any

from placement.analysis.kernels.types import FinalKernel
from placement.model.graph import Node

EVIDENCE_ORDER = ("observed", "inferred", "predicted", "unknown")


@dataclass(frozen=True, slots=True)
class Reason:
    kind: str
    key: Hashable  # one provider's reasons of equal kind and key make one finding
    text: str  # about this node; also the finding's message, unless its kind has a summary
    evidence: str
    basis: str = ""
    advice: str = ""
    facts: dict[str, Any] = field(default_factory=dict)
    op: str = ""
    line: str = ""
    subject: Hashable = None  # what no kernel was found for: a signature, or only an operator
    follows: bool = False  # the node only went along with those that the reason is about


@dataclass(slots=True, eq=False)
class Group:
    """A finding in the making."""

    provider: str | None
    reason: Reason  # the first
    evidence: Counter[str] = field(default_factory=Counter)
    ops: Counter[str] = field(default_factory=Counter)  # without the followers
    followers: int = 0
    nodes: dict[Node, Reason] = field(default_factory=dict)
    names: dict[str, None] = field(default_factory=dict)  # of what has no node in the file
    kernels: dict[FinalKernel, None] = field(default_factory=dict)
    lines: dict[str, None] = field(default_factory=dict)
    charged: list[FinalKernel] = field(default_factory=list)  # CPU kernels and copies

    def count(self, reason: Reason) -> None:
        if reason.follows:
            self.followers += 1
            return
        self.evidence[reason.evidence] += 1
        if reason.op:
            self.ops[reason.op] += 1
        if reason.line:
            self.lines[reason.line] = None


class Groups:
    def __init__(self) -> None:
        self._groups: dict[Hashable, Group] = {}

    def of(self, provider: str | None, reason: Reason) -> Group:
        key = provider, reason.kind, reason.key
        group = self._groups.get(key)
        if group is None:
            group = self._groups[key] = Group(provider, reason)
        elif group.reason.follows:
            group.reason = reason
        return group

    def all(self) -> list[Group]:
        return list(self._groups.values())

    def remove(self, group: Group) -> None:
        del self._groups[group.provider, group.reason.kind, group.reason.key]
