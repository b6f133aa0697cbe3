"""Puts each folder's members in flow order, and cuts long folders into sections.

A model without paths is one folder, and some modules hold hundreds of nodes. Either would be
drawn as an unreadable ribbon, so they are cut where the fewest tensors cross.
"""

import itertools
import operator
from collections.abc import Iterable

from placement.render.flow import Flow
from placement.render.page.folders import Folder

MOST_MEMBERS = 28
_SECTION_SIZE = 14
_SHORTEST_RUN = 4

Member = Folder | int


class Arranger:
    """One serves every grouping of a graph."""

    def __init__(self, flow: Flow, positions: list[int]) -> None:
        self.items = flow.items
        self.crossings = _crossings(flow, positions)
        # Of each member: how many boxes it has that can't be hidden, their mean position, and
        # its last position.
        self.weights: dict[Member, int] = {n: not item.minor for n, item in enumerate(flow.items)}
        self.middles: dict[Member, float] = dict(enumerate(positions))
        self.ends: dict[Member, int] = dict(enumerate(positions))

    def arrange(self, folder: Folder) -> None:
        inner = [member for member in folder.members if isinstance(member, Folder)]
        for each in inner:
            self.arrange(each)
        # The branches of an If keep the order that the file gives them.
        if not (inner and inner[0].kind == "body"):
            folder.members.sort(key=self.middles.__getitem__)
        self._measure(folder)
        if self._count(folder.members) <= MOST_MEMBERS or folder.kind == "terminals":
            return
        terminals = [member for member in folder.members if self._is_terminal(member)]
        members = [member for member in folder.members if member not in terminals]
        if self._count(members) > MOST_MEMBERS:
            members = self._cut_around_landmarks(members)
        while self._count(members) > MOST_MEMBERS:
            members = self._cut(members)
        folder.members = sorted([*terminals, *members], key=self.middles.__getitem__)

    def _count(self, members: list[Member]) -> int:
        return len(list(filter(self.weights.__getitem__, members)))

    def _measure(self, folder: Folder) -> None:
        weights = list(map(self.weights.__getitem__, folder.members))
        total = sum(map(operator.mul, weights, map(self.middles.__getitem__, folder.members)))
        weight = sum(weights)
        self.ends[folder] = end = self.ends[folder.members[-1]] if folder.members else 0
        self.middles[folder] = total / weight if weight else end
        self.weights[folder] = weight + (folder.owner is not None)

    def _is_terminal(self, member: Member) -> bool:
        kind = member.kind if isinstance(member, Folder) else self.items[member].kind
        return kind in ("input", "output", "terminals")

    def _cut_around_landmarks(self, members: list[Member]) -> list[Member]:
        """A few large modules among many loose nodes are what a reader steers by: keep them out."""
        landmarks = {member for member in members if self.weights[member] >= _SECTION_SIZE}
        if not 0 < len(landmarks) <= MOST_MEMBERS // 3:
            return members
        result: list[Member] = []
        for kept, group in itertools.groupby(members, landmarks.__contains__):
            run = list(group)
            result += run if kept or self._count(run) < _SHORTEST_RUN else self._cut(run)
        return result

    def _cut(self, members: list[Member]) -> list[Member]:
        shown = [place for place, member in enumerate(members) if self.weights[member]]
        widths = [self.crossings[self.ends[members[place]]] for place in shown]
        shortest, longest = _SECTION_SIZE // 2, _SECTION_SIZE * 3 // 2
        cuts, done = [0], 0
        while len(shown) - done > longest:
            choices = range(done + shortest, min(done + longest, len(shown) - shortest) + 1)
            ideal = done + _SECTION_SIZE
            _, _, done = min((widths[n - 1], abs(n - ideal), n) for n in choices)
            cuts.append(shown[done - 1] + 1)
        return [self._section(members[a:b]) for a, b in itertools.pairwise([*cuts, len(members)])]

    def _section(self, members: list[Member]) -> Folder:
        first = self._first_label(members).partition(" … ")[0]
        last = self._first_label(reversed(members)).rpartition(" … ")[2]
        section = Folder("section", f"{first} … {last}" if first else "boundaries", members=members)
        self._measure(section)
        return section

    def _first_label(self, members: Iterable[Member]) -> str:
        for member in filter(self.weights.__getitem__, members):
            if isinstance(member, Folder):
                return member.label
            if self.items[member].kind != "boundary":
                return self.items[member].label
        return ""


def _crossings(flow: Flow, positions: list[int]) -> list[int]:
    """How many boxes' outputs are still wanted after each position."""
    last_use: dict[int, int] = {}
    for source, target in flow.edges:
        if not (flow.items[source].minor or flow.items[target].minor):
            start = positions[source]
            last_use[start] = max(last_use.get(start, start), positions[target])
    steps = [0] * len(positions)
    for start, end in last_use.items():
        steps[start] += 1
        steps[end] -= 1
    return list(itertools.accumulate(steps))
