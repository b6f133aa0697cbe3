"""Names for what has none that a reader could use."""

from collections import Counter

from placement.record import Partition, Record
from placement.runtime.providers import display_name


def label_provider(record: Record, name: str) -> str:
    predicted = any(each.name == name and each.basis == "predicted" for each in record.providers)
    return display_name(name) + " (predicted)" * predicted


def label_partitions(record: Record) -> dict[str, str]:
    """Such as "TensorRT engine 2", by id. They are numbered in the order of the file."""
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
