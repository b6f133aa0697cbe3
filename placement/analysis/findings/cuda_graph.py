"""ORT refuses to capture a CUDA graph if there are copies or control flow. CPU nodes may stay."""

from collections.abc import Iterator

from placement.analysis.findings.context import Context
from placement.common.text import join_words, plural, some_of
from placement.providers import CUDA
from placement.record import Finding

_CONTROL_FLOW = ("If", "Loop", "Scan")


def is_possible(context: Context) -> bool:
    applies = context.accelerators() == [CUDA] and bool(context.record.kernels)
    return applies and not any(find(context))


def find(context: Context) -> Iterator[Finding]:
    if context.accelerators() != [CUDA]:
        return
    record = context.record
    copies = sum(k.role == "copy" for k in record.kernels) or len(context.seen.log.copies)
    kernels = [kernel for kernel in record.kernels if kernel.op in _CONTROL_FLOW]
    ops, nodes = [k.op for k in kernels], [node for kernel in kernels for node in kernel.nodes]
    options = next(p.options for p in record.providers if p.name == CUDA)
    wanted = options.get("enable_cuda_graph", "").lower() in ("1", "true")
    if wanted and not record.kernels:  # the session failed, so the file is all there is
        found = [node for node in record.nodes if node.op in _CONTROL_FLOW]
        ops, nodes = [node.op for node in found], [node.id for node in found]
    obstacles = [plural(copies, "copy", "copies")] * bool(copies)
    obstacles += [f"control flow ({some_of(ops)})"] * bool(ops)
    if not obstacles:
        return
    steps = ["unroll or move out the control flow"] * bool(ops)
    steps += ["remove the causes of the copies"] * bool(copies)
    yield Finding(
        kind="cuda_graph",
        severity="warning" if wanted else "info",
        evidence="inferred",
        provider=CUDA,
        message=f"CUDA graph capture is ruled out by {join_words(obstacles)}",
        advice=f"{'To use it' if wanted else 'Only if you want enable_cuda_graph'}: "
        + join_words(steps),
        basis="ORT's rule for capture, applied to the final graph.",
        facts={"copies": copies, "control_flow": nodes},
    )
