"""How a partition stands, in the figures that `placement fix` tries to lower."""

from dataclasses import dataclass

from placement.providers import CPU
from placement.record import Record

_NODES_AN_ENGINE = 10  # one more engine is worth it if it takes so many off CPU


@dataclass(frozen=True)
class Score:
    works: bool  # the session starts, and runs if that was tried
    cpu_nodes: int
    stranded: int  # those of them that are not shape arithmetic, which belongs there
    copies: int
    crossings: float  # copies, times the iterations of their loops where those are known
    bytes: int | None  # copied in a run, over the copies whose size is known
    unsized_copies: int
    engines: int
    kernels: int = 0  # all but copies
    cpu_kernels: int = 0
    passed_over: int = 0  # nodes that a later accelerator has, since the first refused them


def score_of(record: Record) -> Score:
    on_cpu = {node.id for node in record.nodes if node.provider == CPU}
    # A node that ORT expands into kernels on several providers has no one provider.
    cpu_kernels = [k for k in record.kernels if k.provider == CPU and k.role != "copy"]
    on_cpu.update(node for kernel in cpu_kernels for node in kernel.nodes)
    active = [provider.name for provider in record.providers if provider.status == "active"]
    shape_math = {n for f in record.findings if f.kind == "shape_math" for n in f.nodes}
    copies = [boundary for boundary in record.boundaries if boundary.copy]
    sized = [b.bytes * b.per_run for b in copies if b.bytes is not None and b.per_run is not None]
    return Score(
        works=record.outcome == "ok" and not _planned_around_a_failure(record),
        cpu_nodes=len(on_cpu),
        stranded=len(on_cpu - shape_math),
        copies=len(copies),
        crossings=sum(1 if b.per_run is None else b.per_run for b in copies),
        bytes=round(sum(sized)) if sized or not copies else None,
        unsized_copies=len(copies) - len(sized),
        engines=sum(kernel.engine for kernel in record.kernels),
        kernels=sum(kernel.role != "copy" for kernel in record.kernels),
        cpu_kernels=len(cpu_kernels),
        passed_over=sum(node.provider in active[1:-1] for node in record.nodes),
    )


def _planned_around_a_failure(record: Record) -> bool:
    """Where a provider would stop the session, a plan infers shapes or leaves it out."""
    left_out = any(p.basis == "predicted" and p.status != "active" for p in record.providers)
    return record.mode == "planned" and (
        left_out or any(f.kind in ("missing_shape", "start_fault") for f in record.findings)
    )


def rewrite_helps(new: Score, old: Score) -> bool:
    """Sending more work to CPU also removes copies, and is no remedy."""
    if not (new.works and old.works):
        return new.works

    more_engines = max(new.engines - old.engines, 1)
    if (
        new.crossings <= old.crossings
        and old.stranded - new.stranded >= _NODES_AN_ENGINE * more_engines
    ):
        return True

    def rank(each: Score) -> tuple[float, ...]:
        engines = max(each.engines, 1) if old.engines else 0  # any are better than none
        return each.crossings, engines, each.stranded, each.passed_over, each.cpu_kernels

    return new.stranded <= old.stranded and rank(new) < rank(old)


def options_help(new: Score, old: Score) -> bool:
    """Fewer copies or fewer engines, and not more of the other. A first engine is no split."""
    if not (new.works and old.works):
        return new.works
    fewer = new.crossings < old.crossings or new.engines < old.engines
    return fewer and new.crossings <= old.crossings and new.engines <= max(old.engines, 1)
