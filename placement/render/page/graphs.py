"""The page's two graphs of a record, the file's and ORT's, each grouped in two ways."""

from collections.abc import Collection, Iterable

from msgspec import Struct

from placement.record import Record
from placement.render.flow import Flow, file_flow, run_flow
from placement.render.labels import label_partitions
from placement.render.overview import is_counted, is_problem
from placement.render.page.folders import Region, Sorter
from placement.render.page.groups import Facts, Group, list_groups
from placement.render.page.order import flow_positions
from placement.render.page.sections import Arranger
from placement.render.times import Times


class Graph(Struct):
    items: list[tuple[str, str, str]]  # kind, id, and "constant" or "shape" if it can be hidden
    edges: list[tuple[int, int]]
    flagged: list[int]
    focus: int | None  # the item to have in view at first
    groupings: dict[str, list[Group]]  # by "module" and, if there are several, by "partition"


def build_graphs(record: Record, times: Times, marked: Collection[str]) -> dict[str, Graph]:
    """`marked` nodes come before the findings as the thing to open on."""
    file = file_flow(record)
    for item in file.find(marked):
        file.items[item].minor = ""
    graphs = {}
    if record.nodes:
        graphs["file"] = _file_graph(record, file, times, marked)
    if record.kernels:
        graphs["run"] = _run_graph(record, run_flow(record, file), times, marked)
    return graphs


def _file_graph(record: Record, flow: Flow, times: Times, marked: Collection[str]) -> Graph:
    copied = {boundary.id for boundary in record.boundaries if boundary.copy}
    concerns = [list(marked), *(each.nodes for each in record.findings if is_problem(each))]
    facts = Facts(
        counted=[n for n, node in enumerate(record.nodes) if node.provider and is_counted(node)],
        copies=[
            number
            for number, item in enumerate(flow.items)
            if item.kind == "boundary" and item.id in copied
        ],
        flagged={item for ids in concerns for item in flow.find(ids)},
        charges=[
            (items, times.kernels[kernel.id])
            for kernel in record.kernels
            if kernel.id in times.kernels and (items := flow.find(kernel.nodes))
        ],
        focus=_first_found(flow, concerns),
    )
    return _graph(record, flow, facts, {each.id: each.nodes for each in record.partitions})


def _run_graph(record: Record, flow: Flow, times: Times, marked: Collection[str]) -> Graph:
    kernels_of = {node.id: node.kernels for node in record.nodes}
    computing = {kernel.id for kernel in record.kernels if kernel.role != "copy"}

    def kernels(node_ids: Iterable[str]) -> list[str]:
        return [id for node_id in node_ids for id in kernels_of.get(node_id, [])]

    concerns = [kernels(marked)] + [
        kernels(finding.nodes) or [id for id in finding.kernels if id in computing]
        for finding in record.findings
        if is_problem(finding)
    ]
    facts = Facts(
        counted=[n for n, kernel in enumerate(record.kernels) if kernel.role != "copy"],
        copies=[n for n, kernel in enumerate(record.kernels) if kernel.role == "copy"],
        flagged={item for ids in concerns for item in flow.find(ids)},
        charges=[([flow.index[id]], time) for id, time in times.kernels.items() if id in computing],
        focus=_first_found(flow, concerns),
    )
    members = {
        each.id: [id for id in each.kernels if id in computing] for each in record.partitions
    }
    return _graph(record, flow, facts, members)


def _first_found(flow: Flow, concerns: list[list[str]]) -> list[int]:
    return next((items for ids in concerns if (items := flow.find(ids))), [])


def _graph(record: Record, flow: Flow, facts: Facts, partitions: dict[str, list[str]]) -> Graph:
    positions = flow_positions(flow)
    arranger, sorter = Arranger(flow, positions), Sorter(flow, positions)

    def group(regions: dict[int, Region]) -> list[Group]:
        root = sorter.sort(regions)
        arranger.arrange(root)
        return list_groups(root, flow, facts)

    groupings = {"module": group({})}
    if len(partitions) > 1:
        regions = [Region(id, label) for id, label in label_partitions(record).items()]
        groupings["partition"] = group(
            {item: region for region in regions for item in flow.find(partitions[region.id])}
        )
    return Graph(
        items=[(item.kind, item.id, item.minor) for item in flow.items],
        edges=flow.edges,
        flagged=sorted(facts.flagged),
        focus=facts.focus[0] if facts.focus else None,
        groupings=groupings,
    )
