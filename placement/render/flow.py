"""A record as a graph to draw: the user's file, or what ORT made of it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import takewhile
from typing import NamedTuple

from placement.record import Boundary, Kernel, Node, Record
from placement.render.labels import label_engines

# These turn shapes into shapes. Fed anything else, they are ordinary work.
_SHAPE_OPS = frozenset(
    {"Abs", "Add", "Cast", "Ceil", "Div", "Equal", "Floor", "Max", "Min", "Mod", "Mul", "Neg"}
    | {"Concat", "ConstantOfShape", "Gather", "Identity", "ReduceProd", "Reshape", "Slice"}
    | {"Split", "Sqrt", "Squeeze", "Sub", "Transpose", "Unsqueeze", "Where"}
)


class Scope(NamedTuple):
    """The body of an If, a Loop, a Scan or a function call."""

    owner: int  # an item
    attribute: str


@dataclass(slots=True)
class Item:
    """One box."""

    kind: str  # node, kernel, boundary, input, output
    id: str  # of the node, kernel, boundary or tensor
    label: str
    name: str = ""  # whose path gives the module
    provider: str | None = None
    minor: str = ""  # constant or shape: clutter, which the reader can hide
    scope: Scope | None = None


@dataclass
class Flow:
    items: list[Item] = field(default_factory=list)
    edges: list[tuple[int, int]] = field(default_factory=list)
    index: dict[str, int] = field(default_factory=dict)  # node or kernel id to item

    def add(self, item: Item) -> int:
        self.items.append(item)
        return len(self.items) - 1

    def find(self, ids: Iterable[str]) -> list[int]:
        return [self.index[id] for id in ids if id in self.index]


def file_flow(record: Record) -> Flow:
    """The file's nodes, with each boundary standing on the edges that it interrupts."""
    flow = Flow(index={node.id: number for number, node in enumerate(record.nodes)})
    scopes = {graph: _scope(graph, flow) for graph in {node.graph for node in record.nodes}}
    minor = _minor_nodes(record)
    flow.items = [
        Item(
            "node",
            node.id,
            node.op,
            node.name,
            node.provider,
            minor.get(node.id, ""),
            scopes[node.graph],
        )
        for node in record.nodes
    ]
    wires = _Wires(flow, record, record.nodes)
    kernels = {kernel.id: kernel for kernel in record.kernels}
    sources = {tensor.id: tensor.source for tensor in record.tensors if tensor.source}

    for boundary in record.boundaries if record.nodes else []:
        # An inserted kernel has no node, so those on either side of it stand in.
        producer = kernels.get(boundary.producer or "")
        made = (
            flow.find(producer.nodes) or sorted(flow.find(producer.serves))[:1] if producer else []
        )
        consumers = {
            item
            for kernel in filter(None, map(kernels.get, boundary.consumers))
            for item in flow.find(kernel.nodes or kernel.serves)
        }
        tensor = sources.get(boundary.tensor or "", boundary.tensor or "")
        maker = wires.makers.get(tensor, max(made, default=None))
        beyond = wires.readers_beyond(boundary, tensor, maker, consumers.difference(made))
        wires.interrupt(boundary, maker, beyond)
    flow.edges = wires.edges()
    return flow


def run_flow(record: Record, file: Flow) -> Flow:
    """ORT's kernels. Where the evidence has no final graph, the file's edges stand in."""
    flow = Flow(index={kernel.id: number for number, kernel in enumerate(record.kernels)})
    copies = {boundary.copy: boundary for boundary in record.boundaries if boundary.copy}
    flow.items = [_kernel_item(kernel, flow, file, copies) for kernel in record.kernels]
    for id, label in label_engines(record).items():
        flow.items[flow.index[id]].label = label
    wires = _Wires(flow, record, record.kernels)
    if not all(kernel.outputs for kernel in record.kernels):
        wires.borrow(record)
    for boundary in record.boundaries:
        maker, consumers = flow.index.get(boundary.producer or ""), flow.find(boundary.consumers)
        if boundary.copy in flow.index:
            wires.pass_through(flow.index[boundary.copy], maker, consumers)
        else:
            wires.interrupt(boundary, maker, consumers)
    flow.edges = wires.edges()
    return flow


def _scope(graph: str, flow: Flow) -> Scope | None:
    steps, _, attribute = graph.rpartition("/")
    # Ids are opaque and may hold slashes, so try the longest first.
    while steps and steps not in flow.index:
        steps = steps.partition("/")[2]
    return Scope(flow.index[steps], attribute) if steps else None


def _minor_nodes(record: Record) -> dict[str, str]:
    """Constants and shape arithmetic, but for nodes that a warning or an error is about."""
    constants = {tensor.id for tensor in record.tensors if tensor.kind == "constant"} | {""}
    wide = {tensor.id for tensor in record.tensors if tensor.shape and len(tensor.shape) > 2}
    settled = set(constants)  # constants, and values computed from shapes alone
    minor = {
        id: "shape" for each in record.findings if each.kind == "shape_math" for id in each.nodes
    }
    for node in record.nodes:
        if (
            node.op == "Constant"
            or node.fate == "folded"
            or (node.fate == "removed" and node.inputs and constants.issuperset(node.inputs))
        ):
            minor[node.id] = "constant"
            constants.update(node.outputs)
        elif node.op in ("Shape", "Size") or (
            node.op in _SHAPE_OPS
            and settled.issuperset(node.inputs)
            and not constants.issuperset(node.inputs)
            and wide.isdisjoint(node.outputs)
        ):
            minor[node.id] = "shape"
        else:
            continue
        settled.update(node.outputs)
    for finding in record.findings:
        if finding.severity != "info":
            for id in finding.nodes:
                minor.pop(id, None)
    return minor


def _kernel_item(kernel: Kernel, flow: Flow, file: Flow, copies: dict[str, Boundary]) -> Item:
    scope = Scope(flow.index[kernel.parent], "") if kernel.parent in flow.index else None
    if kernel.role == "copy":
        if kernel.id in copies:
            return Item("boundary", copies[kernel.id].id, kernel.op, scope=scope)
        return Item("kernel", kernel.id, kernel.op, scope=scope)
    members = [file.items[item] for item in file.find(kernel.nodes)]
    name = members[-1].name if members else "" if file.items else kernel.name
    if kernel.engine:
        return Item(
            "kernel", kernel.id, kernel.op, _shared_path(members), kernel.provider, "", scope
        )
    minor = "shape" if members and all(item.minor for item in members) else ""
    return Item("kernel", kernel.id, kernel.op, name, kernel.provider, minor, scope)


def _shared_path(members: list[Item]) -> str:
    paths = [item.name.split("/")[:-1] for item in members if "/" in item.name]
    shared = takewhile(lambda steps: len(set(steps)) == 1, zip(*paths, strict=False))
    return "".join(f"{steps[0]}/" for steps in shared)


class _Wires:
    """Edges by tensor, from which boundaries take theirs."""

    def __init__(self, flow: Flow, record: Record, steps: Sequence[Node | Kernel]) -> None:
        self.flow = flow
        self.makers = {id: number for number, step in enumerate(steps) for id in step.outputs}
        self.makers.pop("", None)
        self.readers: dict[str, list[int]] = {}
        for number, step in enumerate(steps):
            for id in step.inputs:
                self.readers.setdefault(id, []).append(number)
        self.cut: set[tuple[int, int]] = set()
        self.extra: list[tuple[int, int]] = []
        self.targets: dict[int, list[int]] | None = None
        if record.model:
            self._add_terminals(record, record.model.inputs, record.model.outputs)

    def _add_terminals(self, record: Record, inputs: list[str], outputs: list[str]) -> None:
        wanted = {*inputs, *outputs}
        names = {tensor.id: tensor.name for tensor in record.tensors if tensor.id in wanted}
        for id in inputs:
            if id in self.readers:
                self.makers[id] = self.flow.add(Item("input", id, names.get(id, id)))
        for id in outputs:
            if id in self.makers:
                item = self.flow.add(Item("output", id, names.get(id, id)))
                self.readers.setdefault(id, []).append(item)

    def edges(self) -> list[tuple[int, int]]:
        makers = self.makers
        direct = [
            (makers[id], reader)
            for id, readers in self.readers.items()
            if id in makers
            for reader in readers
        ]
        edges = dict.fromkeys(direct + self.extra)
        return [edge for edge in edges if edge not in self.cut and edge[0] != edge[1]]

    def readers_beyond(
        self, boundary: Boundary, tensor: str, maker: int | None, consumers: set[int]
    ) -> list[int]:
        """The nodes that get the tensor through the boundary, by the best evidence there is."""
        readers = self.readers.get(tensor, [])
        return (
            [reader for reader in readers if reader in consumers]
            or self._reached(maker, consumers)
            or [reader for reader in readers if self.flow.items[reader].provider == boundary.target]
            or sorted(consumers)[:1]
        )

    def interrupt(self, boundary: Boundary, maker: int | None, readers: list[int]) -> None:
        sides = [self.flow.items[side] for side in (*readers, maker) if side is not None]
        if not sides:
            return
        # A copy keeps its neighbours in sight, while a handover hides with them.
        for side in sides if boundary.copy else []:
            side.minor = ""
        minor = max(side.minor for side in sides)
        item = Item("boundary", boundary.id, "", minor=minor, scope=sides[0].scope)
        self.pass_through(self.flow.add(item), maker, readers)

    def _reached(self, maker: int | None, consumers: set[int]) -> list[int]:
        """The maker's readers that lead to the consumers through nodes that ORT dropped."""
        if maker is None or not consumers:
            return []
        if self.targets is None:
            self.targets = {}
            for source, target in self.edges():
                self.targets.setdefault(source, []).append(target)
        targets, items = self.targets, self.flow.items
        return [
            target
            for target in targets.get(maker, [])
            if target in consumers
            or (
                items[target].provider is None and not consumers.isdisjoint(targets.get(target, []))
            )
        ]

    def pass_through(self, item: int, maker: int | None, readers: list[int]) -> None:
        if maker is not None:
            self.cut.update((maker, reader) for reader in readers)
            self.extra.append((maker, item))
        self.extra += [(item, reader) for reader in readers]

    def borrow(self, record: Record) -> None:
        """Join kernels that have no tensors as their nodes are joined in the file."""
        bare = {number for number, kernel in enumerate(record.kernels) if not kernel.outputs}
        made_by: dict[str, list[int]] = {}
        for node in record.nodes:
            if node.fate == "folded" or node.call:
                continue
            own = self.flow.find(node.kernels)
            sources = list(dict.fromkeys(k for id in node.inputs for k in made_by.get(id, [])))
            self.extra += [
                (source, target)
                for source in sources
                for target in own[:1]
                if source not in own and (source in bare or target in bare)
            ]
            for id in filter(None, node.outputs):
                made_by[id] = own[-1:] or sources[:1]
