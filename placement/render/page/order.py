"""An order of a graph's boxes in which those that belong together stand together.

Not networkx: building its graph and finding the depths takes three times as long on 67,000 boxes,
and it raises on the cycles that kernels with borrowed edges can form.
"""

from placement.render.diagram import Diagram


def topological_positions(diagram: Diagram) -> list[int]:
    """Each item's place in a topological order that keeps side branches next to their consumer.

    A file's own order will not do: exporters often list all constants first, or go breadth first.
    """
    count = len(diagram.items)
    owned = [(number, item.scope.owner) for number, item in enumerate(diagram.items) if item.scope]
    sources: list[list[int]] = [[] for _ in range(count)]
    targets: list[list[int]] = [[] for _ in range(count)]
    for source, target in diagram.edges + owned:
        sources[target].append(source)
        targets[source].append(target)
    depths = _depths(sources, targets)

    waiting = [len(each) for each in targets]
    ready = [item for item in range(count) if not waiting[item]]
    # Items on a cycle are never ready. They keep the order of the record, before all others.
    positions = list(range(-count, 0))
    position = count
    while ready:
        item = ready.pop()
        position -= 1
        positions[item] = position
        before = sources[item]
        if len(before) > 1:
            before.sort(key=depths.__getitem__, reverse=True)
        for source in before:
            waiting[source] -= 1
            if not waiting[source]:
                ready.append(source)
    return positions


def _depths(sources: list[list[int]], targets: list[list[int]]) -> list[int]:
    waiting = [len(each) for each in sources]
    depths = [0] * len(sources)
    ready = [item for item, count in enumerate(waiting) if not count]
    for item in ready:
        for target in targets[item]:
            waiting[target] -= 1
            if not waiting[target]:
                depths[target] = depths[item] + 1
                ready.append(target)
    return depths
