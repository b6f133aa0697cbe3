"""What a record leaves open. A check never passes over any of it."""

from collections.abc import Iterator

from placement.analysis.diff.matching import node_items
from placement.analysis.partition import placed_nodes
from placement.common.text import plural
from placement.providers import CPU
from placement.record import Record

_MOST_NAMES = 3
_VERBOSE_LOG = "import it again with a verbose --log"


def find_gaps(record: Record) -> Iterator[str]:
    if record.outcome != "ok":
        what = "the run" if record.outcome == "run_failed" else "the session"
        yield f"{what} failed: {record.error or record.outcome}"
        return
    imported = record.mode == "imported"
    if imported and not record.options.get("log"):
        yield (
            "the record has no log, and a profile does not show a provider that failed to load; "
            f"{_VERBOSE_LOG}"
        )
    only_cpu = all(provider.name == CPU for provider in record.providers)
    if only_cpu and (imported or not record.options.get("providers")):
        yield "the record has only CPU, and does not show that nothing else was wanted" + (
            "" if imported else "; make it with --providers"
        )
    if not record.kernels and (placed_nodes(record.nodes) or not record.nodes):
        yield "the evidence does not say where anything ran" + f"; {_VERBOSE_LOG}" * imported
        return
    unknown = [item for item in node_items(record) if item.counts and not item.places]
    if unknown:
        names = ", ".join(item.name or item.op for item in unknown[:_MOST_NAMES])
        more = ", ..." * (len(unknown) > _MOST_NAMES)
        yield f"the evidence does not say where {plural(len(unknown), 'node')} ran: {names}{more}"
    if homeless := sum(not kernel.provider for kernel in record.kernels):
        yield f"the evidence has no provider for {plural(homeless, 'kernel')}"
