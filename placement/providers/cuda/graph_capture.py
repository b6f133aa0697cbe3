"""ORT refuses to capture a CUDA graph if there are copies or control flow. CPU nodes may stay."""

from collections.abc import Iterator

from placement.common.text import join_words, plural, some_of
from placement.providers.base import AnalysedSession, is_on, options_of
from placement.providers.nvidia import CUDA
from placement.record import Finding

OPTION = "enable_cuda_graph"
_CONTROL_FLOW = ("If", "Loop", "Scan")


def is_possible(session: AnalysedSession) -> bool:
    applies = session.accelerators() == [CUDA] and bool(session.record.kernels)
    return applies and not any(find(session))


def find(session: AnalysedSession) -> Iterator[Finding]:
    if session.accelerators() != [CUDA]:
        return
    record = session.record
    copies = sum(k.role == "copy" for k in record.kernels) or len(session.log.copies)
    kernels = [kernel for kernel in record.kernels if kernel.op in _CONTROL_FLOW]
    ops, nodes = [k.op for k in kernels], [node for kernel in kernels for node in kernel.nodes]
    wanted = is_on(options_of(CUDA, record).get(OPTION))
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
