"""Which node of one record is which node of another: by name, then by output tensor."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from placement.record import Record

NOT_RUN = ("folded", "removed")


@dataclass(frozen=True, eq=False)
class Item:
    """A node of the file or, where there is no model, a kernel."""

    id: str
    name: str
    op: str
    owner: str  # the id of the node whose body holds it; "" in the main graph
    body: str  # the owner's attribute
    outputs: tuple[str, ...]  # names
    places: tuple[str, ...]  # its providers, or one of NOT_RUN; empty if not known
    counts: bool = True  # false for a Constant, and for a call whose body is listed


def node_items(record: Record) -> list[Item]:
    tensors = {tensor.id: tensor.name for tensor in record.tensors}
    providers = {kernel.id: kernel.provider for kernel in record.kernels}
    items = []
    for node in record.nodes:
        owner, body = ["", "", *node.graph.split("/")][-2:]
        places = sorted({providers[kernel] for kernel in node.kernels})
        if node.provider or node.fate in NOT_RUN:
            places = [node.provider or node.fate]
        items.append(
            Item(
                id=node.id,
                name=node.name,
                op=node.op,
                owner=owner,
                body=body,
                outputs=tuple(tensors[output] for output in node.outputs if output in tensors),
                places=tuple(places) if all(places) else (),
                counts=node.op != "Constant" and not node.call,
            )
        )
    return items


def kernel_items(record: Record) -> list[Item]:
    """Engines are left out: their names hold a hash that changes with any release."""
    return [
        Item(k.id, k.name, k.op, "", "", (), (k.provider,) if k.provider else ())
        for k in record.kernels
        if k.role == "compute" and not k.engine
    ]


def match_items(old: Sequence[Item], new: Sequence[Item]) -> dict[str, Item]:
    """By the id of a new item. Names repeat between bodies, so owners are matched first."""
    found: dict[str, Item] = {}
    taken: set[str] = set()

    def pair(olds: Iterable[Item], news: Iterable[Item]) -> None:
        olds, news = list(olds), list(news)
        for keys in (_by_name, _by_output):
            before = _unique((item for item in olds if item.id not in taken), keys)
            after = _unique((item for item in news if item.id not in found), keys)
            for key, item in after.items():
                other = before.get(key)
                if other and other.id not in taken and item.id not in found:
                    found[item.id] = other
                    taken.add(other.id)

    old_bodies = _by_body(old)
    for (owner, body), members in _by_body(new).items():  # an owner comes before its body
        if not owner or owner in found:
            pair(old_bodies.get((found[owner].id if owner else "", body), ()), members)
    # What is left may have changed graph, as when a function was inlined.
    pair(old, new)
    return found


def _by_body(items: Sequence[Item]) -> dict[tuple[str, str], list[Item]]:
    bodies = defaultdict(list)
    for item in items:
        bodies[item.owner, item.body].append(item)
    return bodies


def _by_name(item: Item) -> Sequence[str]:
    return [item.name] if item.name else []


def _by_output(item: Item) -> Sequence[str]:
    return item.outputs


def _unique(items: Iterable[Item], keys: Callable[[Item], Sequence[str]]) -> dict[str, Item]:
    holders: dict[str, list[Item]] = defaultdict(list)
    for item in items:
        for key in keys(item):
            holders[key].append(item)
    return {key: found[0] for key, found in holders.items() if len(found) == 1}
