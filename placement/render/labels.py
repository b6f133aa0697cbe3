"""Short texts that several views share: for providers, partitions, engines, inputs and costs."""

from collections import Counter
from collections.abc import Sequence

from placement.common.text import format_bytes, format_share, format_us, plural
from placement.providers import display_name
from placement.record import Cost, Input, Partition, Record

_MOST_INPUTS = 4


def label_provider(record: Record, name: str) -> str:
    predicted = any(each.name == name and each.basis == "predicted" for each in record.providers)
    return display_name(name) + " (predicted)" * predicted


def label_partitions(record: Record) -> dict[str, str]:
    """Such as "CPU region 2", by id. They are numbered in the order of the file."""
    places = {node.id: place for place, node in enumerate(record.nodes)}

    def start(partition: Partition) -> int:
        return min((places.get(id, 0) for id in partition.nodes), default=0)

    seen: Counter[str] = Counter()
    labels = {}
    for partition in sorted(record.partitions, key=start):
        stem = f"{display_name(partition.provider)} {'engine' if partition.engine else 'region'}"
        seen[stem] += 1
        labels[partition.id] = f"{stem} {seen[stem]}"
    return labels


def label_engines(record: Record) -> dict[str, str]:
    """Such as "Engine 2", numbered as its partition is, by the kernel's id."""
    partitions = label_partitions(record)
    labels = {kernel.id: "Engine" for kernel in record.kernels if kernel.engine}
    for partition in record.partitions:
        for id in filter(labels.__contains__, partition.kernels):
            labels[id] = f"Engine {partitions[partition.id].rpartition(' ')[2]}"
    return labels


def list_inputs(inputs: Sequence[Input]) -> str:
    shown = [
        f"{entry.name} {entry.dtype}{'' if entry.shape is None else entry.shape}".replace(", ", ",")
        for entry in inputs[:_MOST_INPUTS]
    ]
    rest = len(inputs) - len(shown)
    return ", ".join(shown + [f"{rest} more"] * bool(rest))


def cost_line(cost: Cost | None) -> str:
    """Such as "3 kernels on CPU, 6 copies, 4.9 MB and 1.80 ms a run (31%)"."""
    if cost is None:
        return ""
    counts = []
    if cost.kernels:
        counts.append(f"{plural(cost.kernels, 'kernel')} on CPU")
    if cost.copies:
        repeated = cost.copies_per_run is not None and round(cost.copies_per_run) != cost.copies
        crossings = f" ({cost.copies_per_run:,.0f} a run)" if repeated else ""
        counts.append(plural(cost.copies, "copy", "copies") + crossings)
    per_run = []
    if cost.bytes:
        per_run.append(("at least " if cost.unsized_copies else "") + format_bytes(cost.bytes))
    if cost.cpu_us or cost.copy_us:
        per_run.append(format_us((cost.cpu_us or 0) + (cost.copy_us or 0)))
    if per_run:
        share = "" if cost.share is None else f" ({format_share(cost.share)})"
        counts.append(f"{' and '.join(per_run)} a run{share}")
    return ", ".join(counts)
