"""Sorts a graph's boxes into nested folders, by body, by partition and by module path."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field

from placement.render.flow import Flow, Scope

_DEEPEST_PATH = 24
_MOST_LOOSE_BOUNDARIES = 16
_MOST_LOOSE_TERMINALS = 6


@dataclass(frozen=True)
class Region:
    id: str
    label: str


@dataclass(slots=True, eq=False)
class Folder:
    kind: str  # module, section, partition, owner (a node and its bodies), body, terminals
    label: str
    parent: Folder | None = None
    depth: int = 0  # below the root of its scope
    subject: str | None = None  # the id of its partition
    owner: int | None = None
    members: list[Folder | int] = field(default_factory=list)
    modules: dict[str, Folder] = field(default_factory=dict)  # those already made, by path
    partitions: dict[str, Folder] = field(default_factory=dict)

    def module(self, path: str) -> Folder:
        if path not in self.modules:
            folder = self
            for step in filter(None, path.split("/")[:_DEEPEST_PATH]):
                if step not in folder.modules:
                    folder.modules[step] = folder.add_folder("module", step)
                folder = folder.modules[step]
            self.modules[path] = folder
        return self.modules[path]

    def partition(self, region: Region) -> Folder:
        if region.id not in self.partitions:
            self.partitions[region.id] = self.add_folder("partition", region.label)
            self.partitions[region.id].subject = region.id
        return self.partitions[region.id]

    def add_folder(self, kind: str, label: str) -> Folder:
        folder = Folder(kind, label, self, self.depth + 1)
        self.members.append(folder)
        return folder


class Sorter:
    """One serves every grouping of a graph."""

    def __init__(self, flow: Flow, positions: list[int]) -> None:
        self.items = items = flow.items
        self.backwards = sorted(range(len(items)), key=positions.__getitem__, reverse=True)
        self.paths = [_path(item.name) for item in items]
        self.targets: list[list[int]] = [[] for _ in items]
        self.sides: dict[int, list[int]] = {
            number: [] for number, item in enumerate(items) if item.kind == "boundary"
        }
        for source, target in flow.edges:
            if items[source].scope == items[target].scope:
                self.targets[source].append(target)
                if source in self.sides:
                    self.sides[source].append(target)
                if target in self.sides:
                    self.sides[target].append(source)
        # Where few nodes have a path, they would draw all the rest into their modules.
        steps = [number for number in self.backwards if items[number].kind in ("node", "kernel")]
        pathless = [number for number in steps if self.paths[number] is None]
        few = len(pathless) > 0.75 * len(steps)
        self.followers = [number for number in pathless if items[number].minor or not few]

    def sort(self, regions: Mapping[int, Region]) -> Folder:
        """`regions` has each item's partition; without any, the folders follow the path alone."""
        scopes = dict.fromkeys(item.scope for item in self.items)
        roots = {scope: Folder("body", scope.attribute) for scope in scopes if scope}
        main = Folder("module", "")
        bases = [roots[item.scope] if item.scope else main for item in self.items]
        for number, region in self._spread(regions).items():
            bases[number] = bases[number].partition(region)
        homes = [
            base.module(path) if path else base
            for path, base in zip(self.paths, bases, strict=True)
        ]
        for number in self.followers:
            consumers = [each for each in self._consumers(number) if bases[each] is bases[number]]
            homes[number] = _meet([homes[each] for each in consumers]) or bases[number]
        sizes = Counter(bases)
        for number, sides in self.sides.items():
            if regions and sides and len(self.sides) > _MOST_LOOSE_BOUNDARIES:
                # Hundreds of boundaries would bury the partitions, so each joins its smaller side.
                homes[number] = min((bases[side] for side in sides), key=sizes.__getitem__)
            else:
                homes[number] = _meet([homes[side] for side in sides]) or bases[number]
        self._file(homes, main, roots)
        _prune(main)
        return main

    def _consumers(self, number: int) -> list[int]:
        """Looks through boundaries."""
        return [
            consumer
            for target in self.targets[number]
            for consumer in (self.targets[target] if target in self.sides else [target])
        ]

    def _spread(self, regions: Mapping[int, Region]) -> dict[int, Region]:
        """Constants and dropped nodes have no partition, so they join their consumer's."""
        spread = dict(regions)
        for number in self.backwards if regions else []:
            if number not in spread and self.items[number].kind == "node":
                for target in self.targets[number]:
                    if target in spread:
                        spread[number] = spread[target]
                        break
        return spread

    def _file(self, homes: list[Folder], main: Folder, roots: dict[Scope, Folder]) -> None:
        bodies: dict[int, list[Folder | int]] = {}
        for scope, root in roots.items():
            bodies.setdefault(scope.owner, []).append(root)
        for kind in ("input", "output"):
            terminals = [number for number, item in enumerate(self.items) if item.kind == kind]
            if len(terminals) > _MOST_LOOSE_TERMINALS:
                folder = main.add_folder("terminals", f"{len(terminals):,} {kind}s")
                for number in terminals:
                    homes[number] = folder
        for number, home in enumerate(homes):
            if number in bodies:
                folder = home.add_folder("owner", self.items[number].label)
                folder.owner, folder.members = number, bodies[number]
            else:
                home.members.append(number)


def _path(name: str) -> str | None:
    """Quantisers name their nodes after a tensor, whose path is the producer's and not theirs."""
    if "/" not in name or name.endswith(("_QuantizeLinear", "_DequantizeLinear")):
        return None
    return name.rpartition("/")[0]


def _meet(folders: list[Folder]) -> Folder | None:
    """The innermost folder that holds them all."""
    if not folders:
        return None
    common = folders[0]
    for other in folders:
        while other is not common:
            if other.depth > common.depth:
                other = other.parent or common
            else:
                common = common.parent or other
    return common


def _prune(folder: Folder) -> None:
    """Do away with folders of one member, which most module paths are."""
    for place, member in enumerate(folder.members):
        if isinstance(member, Folder):
            _prune(member)
            if len(member.members) == 1 and member.kind in ("module", "partition"):
                folder.members[place] = member.members[0]
    only = folder.members[0] if len(folder.members) == 1 else None
    if not isinstance(only, Folder):
        return
    if only.kind == "module" or (only.kind == "body" and folder.kind == "owner"):
        if folder.kind == "module":
            folder.label += "/" + only.label
        folder.members = only.members
