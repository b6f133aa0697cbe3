"""Which provider has each node of a saved graph. The file doesn't say; the log lists names."""

from collections import Counter, defaultdict

from placement.analysis.lineage.operators import COPIES
from placement.evidence.log.types import SessionLog
from placement.model.graph import Graph, Node, Value
from placement.providers import CPU

# On an accelerator these still write, or read their first input, in host memory.
_WRITES_HOST = frozenset({"Shape", "Size", "SequenceLength"})
_READS_HOST = frozenset({"ConstantOfShape", "Range", "If", "Loop", "Scan"})


def providers_of(graph: Graph, log: SessionLog) -> dict[Node, str]:
    nodes = list(graph.root.walk())
    if len(log.counts) == 1:
        return dict.fromkeys(nodes, next(iter(log.counts)))
    listed: dict[tuple[str, str], Counter[str]] = defaultdict(Counter)
    for placed in log.placed:
        listed[placed.op, placed.name][placed.provider] += 1
    twins: dict[tuple[str, str], list[Node]] = defaultdict(list)
    for node in nodes:
        twins[node.op, node.name].append(node)

    providers = {
        node: next(iter(listed[key]))
        for key, group in twins.items()
        if len(listed[key]) == 1
        for node in group
    }
    divided = [key for key in twins if len(listed[key]) > 1]
    on_host = _memory_sides(nodes, providers) if divided else {}
    for key in divided:
        providers |= _divide(twins[key], listed[key], on_host)
    return providers


def _divide(twins: list[Node], counts: Counter[str], on_host: dict[Node, bool]) -> dict[Node, str]:
    """Unnamed nodes of one type on two providers. The answer must agree with the log's counts."""
    accelerators = [provider for provider in counts if provider != CPU]
    if len(accelerators) != 1:
        return {}
    found = {node: CPU if on_host[node] else accelerators[0] for node in twins if node in on_host}
    tally = Counter(found.values())
    if tally - counts:
        return {}
    if len(left := counts - tally) == 1:
        return dict.fromkeys(twins, next(iter(left))) | found
    return found


def _memory_sides(nodes: list[Node], providers: dict[Node, str]) -> dict[Node, bool]:
    """ORT puts a copy wherever memory changes, so nodes joined without one are on one side."""
    linked: dict[Node | Value, list[Node | Value]] = defaultdict(list)
    known: dict[Node | Value, bool] = {}
    for node in nodes:
        if node.op in COPIES:
            known.update(dict.fromkeys(node.reads, node.op == "MemcpyFromHost"))
            known.update(dict.fromkeys(node.writes, node.op == "MemcpyToHost"))
            continue
        on_cpu = providers.get(node) == CPU
        if node in providers:
            known[node] = on_cpu
        inputs = [value for value in node.inputs if value and value.producer]
        if not on_cpu:
            inputs = [v for v in inputs if v is node.inputs[0] and node.op not in _READS_HOST]
        if node.op in _WRITES_HOST:
            known.update(dict.fromkeys(node.writes, True))
        for value in (*inputs, *(() if node.op in _WRITES_HOST else node.writes)):
            linked[node].append(value)
            linked[value].append(node)

    stack = list(known)
    while stack:
        item = stack.pop()
        for neighbour in linked[item]:
            if neighbour not in known:
                known[neighbour] = known[item]
                stack.append(neighbour)
    return {node: known[node] for node in nodes if node in known}
