"""The groups of a graph as the page gets them: what each holds, its time, and which start open."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from msgspec import Struct, field

from placement.render.flow import Flow
from placement.render.page.folders import Folder
from placement.render.times import Time

_FEWEST_BOXES = 7
_MOST_BOXES = 48


class Group(Struct, omit_defaults=True, rename="camel"):
    kind: str
    label: str
    parent: int  # -1 for the root, which comes first; a parent comes before its children
    members: list[int]  # in flow order: an item's index, or ~index of a group
    subject: str | None = None  # the id of its partition
    owner: int | None = None  # the item whose bodies it holds
    mix: dict[str, int] = field(default_factory=dict)  # nodes or kernels by provider
    copies: int = 0
    flagged: int = 0  # items that a warning, an error or a change is about
    us: float | None = None  # of the kernels that lie wholly inside; copies are left out
    partial: bool = False  # some of its nodes' time is shared with nodes outside
    launch_only: bool = False
    open: bool = False


@dataclass(frozen=True)
class Facts:
    """What groups sum up, by item."""

    counted: Sequence[int]
    copies: Sequence[int]
    flagged: Collection[int]
    charges: Sequence[tuple[list[int], Time]]  # each timed kernel's items
    focus: Sequence[int]  # what the page should open on, most important first


def list_groups(root: Folder, flow: Flow, facts: Facts) -> list[Group]:
    groups: list[Group] = []
    homes = [0] * len(flow.items)

    def add(folder: Folder, parent: int) -> int:
        number = len(groups)
        group = Group(folder.kind, folder.label, parent, [], folder.subject, folder.owner)
        groups.append(group)
        if folder.owner is not None:
            homes[folder.owner] = number
        for member in folder.members:
            if isinstance(member, Folder):
                group.members.append(~add(member, number))
            else:
                group.members.append(member)
                homes[member] = number
        return number

    add(root, -1)
    _count(groups, homes, flow, facts)
    _charge(groups, homes, facts)
    _sum_upwards(groups)
    _open(groups, homes, flow, facts.focus)
    return groups


def _count(groups: list[Group], homes: list[int], flow: Flow, facts: Facts) -> None:
    for item in facts.counted:
        mix, provider = groups[homes[item]].mix, flow.items[item].provider or ""
        mix[provider] = mix.get(provider, 0) + 1
    for item in facts.copies:
        groups[homes[item]].copies += 1
    for item in facts.flagged:
        groups[homes[item]].flagged += 1


def _charge(groups: list[Group], homes: list[int], facts: Facts) -> None:
    """A kernel's time goes to the innermost group that holds all of it; it is never divided."""
    for items, time in facts.charges:
        common = homes[items[0]]
        if time.shared:
            for item in items:
                number = homes[item]
                while number >= 0 and not groups[number].partial:
                    groups[number].partial, number = True, groups[number].parent
            continue
        for item in items:
            other = homes[item]
            while other != common:
                # The later of two groups can't hold the earlier.
                inner, outer = max(other, common), min(other, common)
                groups[inner].partial = True
                other, common = groups[inner].parent, outer
        groups[common].us = (groups[common].us or 0) + time.us
        groups[common].launch_only |= time.launch_only


def _sum_upwards(groups: list[Group]) -> None:
    for group in reversed(groups[1:]):
        parent = groups[group.parent]
        for provider, count in group.mix.items():
            parent.mix[provider] = parent.mix.get(provider, 0) + count
        parent.copies += group.copies
        parent.flagged += group.flagged
        parent.launch_only |= group.launch_only
        if group.us is not None:
            parent.us = (parent.us or 0) + group.us


def _open(groups: list[Group], homes: list[int], flow: Flow, focus: Sequence[int]) -> None:
    """Open the way to the first item in focus, and to the others while the picture stays small."""

    def boxes(group: Group) -> int:
        return sum(member < 0 or not flow.items[member].minor for member in group.members)

    groups[0].open = True
    shown = boxes(groups[0])
    for place, item in enumerate(focus):
        closed, number = [], homes[item]
        while not groups[number].open:
            closed.append(groups[number])
            number = groups[number].parent
        shown += sum(boxes(group) - 1 for group in closed)
        if place and shown > _MOST_BOXES:
            return
        for group in closed:
            group.open = True
    # A picture of two or three boxes says nothing, so show the inside of the largest.
    while shown < _FEWEST_BOXES:
        closed = [group for group in groups if not group.open and groups[group.parent].open]
        if not closed:
            return
        largest = max(closed, key=lambda group: sum(group.mix.values()))
        largest.open = True
        shown += boxes(largest) - 1
