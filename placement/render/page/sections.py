"""Puts each folder's members in flow order, and cuts long folders into sections.

A model without paths is one folder, and some modules hold hundreds of nodes. Either would be
drawn as an unreadable ribbon, so they are cut where the fewest tensors cross.
"""

import itertools

from placement.render.flow import Flow
from placement.render.page.folders import Folder

MOST_MEMBERS = 28
_SECTION_SIZE = 14
_SHORTEST_RUN = 4


def arrange(root: Folder, flow: Flow, positions: list[int]) -> None:
    _Arranger(flow, positions).arrange(root)


class _Arranger:
    def __init__(self, flow: Flow, positions: list[int]) -> None:
        self.items = flow.items
        self.positions = positions
        self.crossings = _crossings(flow, positions)
        # A folder's boxes that can't be hidden: their number, mean position and last position.
        self.spans: dict[Folder, tuple[int, float, int]] = {}

    def arrange(self, folder: Folder) -> None:
        for member in folder.members:
            if isinstance(member, Folder):
                self.arrange(member)
        # The branches of an If keep the order that the file gives them.
        if not all(isinstance(each, Folder) and each.kind == "body" for each in folder.members):
            folder.members.sort(key=self._middle)
        self._measure(folder)
        if len(folder.members) <= MOST_MEMBERS or folder.kind == "terminals":
            return
        terminals = [member for member in folder.members if self._is_terminal(member)]
        members = [member for member in folder.members if not self._is_terminal(member)]
        if self._count(members) > MOST_MEMBERS:
            members = self._cut_around_landmarks(members)
        while self._count(members) > MOST_MEMBERS:
            members = self._cut(members)
        folder.members = sorted([*terminals, *members], key=self._middle)

    def _count(self, members: list[Folder | int]) -> int:
        return sum(self._span(member)[0] > 0 for member in members)

    def _span(self, member: Folder | int) -> tuple[int, float, int]:
        if isinstance(member, Folder):
            return self.spans[member]
        position = self.positions[member]
        return (0 if self.items[member].minor else 1, position, position)

    def _middle(self, member: Folder | int) -> float:
        return self.spans[member][1] if isinstance(member, Folder) else self.positions[member]

    def _measure(self, folder: Folder) -> None:
        count, total, last = 0, 0.0, 0
        for member in folder.members:
            weight, middle, last = self._span(member)
            count += weight
            total += weight * middle
        if folder.owner is not None and not count:
            count, total = 1, last
        self.spans[folder] = (count, total / count if count else last, last)

    def _is_terminal(self, member: Folder | int) -> bool:
        kind = member.kind if isinstance(member, Folder) else self.items[member].kind
        return kind in ("input", "output", "terminals")

    def _cut_around_landmarks(self, members: list[Folder | int]) -> list[Folder | int]:
        """A few large modules among many loose nodes are what a reader steers by: keep them out."""

        def is_landmark(member: Folder | int) -> bool:
            return self._span(member)[0] >= _SECTION_SIZE

        if not 0 < sum(map(is_landmark, members)) <= MOST_MEMBERS // 3:
            return members
        result: list[Folder | int] = []
        for landmarks, group in itertools.groupby(members, is_landmark):
            run = list(group)
            result += run if landmarks or self._count(run) < _SHORTEST_RUN else self._cut(run)
        return result

    def _cut(self, members: list[Folder | int]) -> list[Folder | int]:
        spans = [self._span(member) for member in members]
        shown = [place for place, span in enumerate(spans) if span[0]]
        shortest, longest = _SECTION_SIZE // 2, _SECTION_SIZE * 3 // 2
        cuts, done = [0], 0
        while len(shown) - done > longest:
            choices = range(done + shortest, min(done + longest, len(shown) - shortest) + 1)
            ideal = done + _SECTION_SIZE
            costs = [(self.crossings[spans[shown[n - 1]][2]], abs(n - ideal), n) for n in choices]
            done = min(costs)[2]
            cuts.append(shown[done - 1] + 1)
        return [self._section(members[a:b]) for a, b in itertools.pairwise([*cuts, len(members)])]

    def _section(self, members: list[Folder | int]) -> Folder:
        labels = [self._label(member) for member in members if self._span(member)[0]]
        labels = [label for label in labels if label] or ["copies"]
        first, last = labels[0].partition(" … ")[0], labels[-1].rpartition(" … ")[2]
        section = Folder("section", f"{first} … {last}", members=members)
        self._measure(section)
        return section

    def _label(self, member: Folder | int) -> str:
        if isinstance(member, Folder):
            return member.label
        item = self.items[member]
        return "" if item.kind == "boundary" else item.label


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
