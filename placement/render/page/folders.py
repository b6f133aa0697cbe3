"""Sorts a graph's boxes into nested folders, by body, by partition and by module path."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

from placement.render.flow import Flow, Scope

_DEEPEST_PATH = 24
_MOST_LOOSE_TERMINALS = 6


@dataclass(slots=True, eq=False)
class Folder:
    kind: str  # module, section, partition, owner (a node and its bodies), body, terminals
    label: str
    parent: Folder | None = None
    depth: int = 0  # below the root of its scope
    subject: str | None = None  # the id of its partition
    owner: int | None = None
    members: list[Folder | int] = field(default_factory=list)

    def add_folder(self, kind: str, label: str) -> Folder:
        folder = Folder(kind, label, self, self.depth + 1)
        self.members.append(folder)
        return folder


@dataclass(frozen=True)
class Region:
    id: str
    label: str


def sort_into_folders(flow: Flow, positions: list[int], regions: Mapping[int, Region]) -> Folder:
    """`regions` has each item's partition; without any, the folders follow the path alone."""
    return _Sorter(flow, positions, regions).sort()


class _Sorter:
    def __init__(self, flow: Flow, positions: list[int], regions: Mapping[int, Region]) -> None:
        self.items = flow.items
        self.backwards = sorted(range(len(positions)), key=positions.__getitem__, reverse=True)
        self.targets: list[list[int]] = [[] for _ in positions]
        self.sources: list[list[int]] = [[] for _ in positions]
        for source, target in flow.edges:
            if flow.items[source].scope == flow.items[target].scope:
                self.targets[source].append(target)
                self.sources[target].append(source)
        self.regions = self._spread(regions) if regions else {}
        self.roots: dict[Scope | None, Folder] = {None: Folder("module", "")}
        self.bases: dict[tuple[Scope | None, str], Folder] = {}
        self.modules: dict[tuple[Folder, str], Folder] = {}

    def sort(self) -> Folder:
        items = self.items
        bases = [self._base(number) for number in range(len(items))]
        homes: list[Folder | None] = [
            self._module(base, item.name.rpartition("/")[0]) if _has_path(item.name) else None
            for item, base in zip(items, bases, strict=True)
        ]
        # Where few nodes have a path, they would draw all the rest into their modules.
        named = sum(home is not None for home in homes) * 4 >= len(items)
        for number in self.backwards:
            item = items[number]
            if homes[number] is None and item.kind in ("node", "kernel") and (named or item.minor):
                homes[number] = _meet(self._beside(number, self.targets[number], bases, homes))
        for number, item in enumerate(items):
            if item.kind == "boundary":
                sides = self.sources[number] + self.targets[number]
                homes[number] = _meet([homes[side] or bases[side] for side in sides])
        self._file([home or base for home, base in zip(homes, bases, strict=True)])
        root = self.roots[None]
        _prune(root)
        return root

    def _beside(
        self, number: int, others: list[int], bases: list[Folder], homes: list[Folder | None]
    ) -> list[Folder]:
        """The folders of an item's consumers, looking through boundaries."""
        found = []
        for other in others:
            if self.items[other].kind == "boundary":
                beyond = [
                    each for each in self.targets[other] if self.items[each].kind != "boundary"
                ]
                found += self._beside(number, beyond, bases, homes)
            elif bases[other] is bases[number]:
                found.append(homes[other] or bases[other])
        return found

    def _spread(self, regions: Mapping[int, Region]) -> dict[int, Region]:
        """Constants and dropped nodes have no partition, so they join their consumer's."""
        spread = dict(regions)
        for number in self.backwards:
            if number not in spread and self.items[number].kind == "node":
                for target in self.targets[number]:
                    if target in spread:
                        spread[number] = spread[target]
                        break
        return spread

    def _base(self, number: int) -> Folder:
        scope = self.items[number].scope
        if scope not in self.roots:
            self.roots[scope] = Folder("body", scope.attribute if scope else "")
        region = self.regions.get(number)
        if region is None:
            return self.roots[scope]
        key = (scope, region.id)
        if key not in self.bases:
            self.bases[key] = self.roots[scope].add_folder("partition", region.label)
            self.bases[key].subject = region.id
        return self.bases[key]

    def _module(self, base: Folder, path: str) -> Folder:
        if (base, path) not in self.modules:
            folder, reached = base, ""
            for step in filter(None, path.split("/", _DEEPEST_PATH)):
                reached += "/" + step
                if (base, reached) not in self.modules:
                    self.modules[base, reached] = folder.add_folder("module", step)
                folder = self.modules[base, reached]
            self.modules[base, path] = folder
        return self.modules[base, path]

    def _file(self, homes: list[Folder]) -> None:
        bodies: dict[int, list[Folder | int]] = {}
        for scope, root in self.roots.items():
            if scope:
                bodies.setdefault(scope.owner, []).append(root)
        for kind in ("input", "output"):
            terminals = [number for number, item in enumerate(self.items) if item.kind == kind]
            if len(terminals) > _MOST_LOOSE_TERMINALS:
                folder = self.roots[None].add_folder("terminals", f"{len(terminals):,} {kind}s")
                for number in terminals:
                    homes[number] = folder
        for number, home in enumerate(homes):
            if number in bodies:
                folder = home.add_folder("owner", self.items[number].label)
                folder.owner, folder.members = number, bodies[number]
            else:
                home.members.append(number)


def _has_path(name: str) -> bool:
    """Quantisers name their nodes after a tensor, whose path is the producer's and not theirs."""
    return "/" in name and not name.endswith(("_QuantizeLinear", "_DequantizeLinear"))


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
    if (len(folder.members) == 1 and folder.parent is not None) or folder.kind == "body":
        _absorb(folder)


def _absorb(folder: Folder) -> None:
    only = folder.members[0]
    if len(folder.members) > 1 or not isinstance(only, Folder):
        return
    if only.kind == "module" or (only.kind == "body" and folder.kind == "owner"):
        if folder.kind == "module":
            folder.label += "/" + only.label
        folder.members = only.members
