"""cuDNN's "Fallback mode" is a slow algorithm on the GPU, and is often read as a move to CPU."""

from collections.abc import Iterator

from placement.common.text import plural
from placement.providers.base import AnalysedSession
from placement.providers.nvidia import CUDA
from placement.record import Finding


def find(session: AnalysedSession) -> Iterator[Finding]:
    remarks = [remark for remark in session.log.remarks if remark.kind == "conv_fallback_mode"]
    if not remarks:
        return
    names = dict.fromkeys(remark.subject or "" for remark in remarks)
    record = session.record
    kernels = [k for k in record.kernels if k.name and k.name in names and k.provider == CUDA]
    nodes = [node for kernel in kernels for node in kernel.nodes]
    nodes = nodes or [node.id for node in record.nodes if node.name and node.name in names]
    yield Finding(
        kind="conv_fallback_mode",
        severity="warning",
        evidence="observed",
        provider=CUDA,
        nodes=nodes,
        kernels=[kernel.id for kernel in kernels],
        names=[] if nodes else list(names),
        message=f'cuDNN runs {plural(len(names), "convolution")} in "Fallback mode": a slow '
        "algorithm on the GPU, not a move to CPU",
        advice="Measure cudnn_conv_algo_search at HEURISTIC and EXHAUSTIVE, against DEFAULT",
        basis="ORT's warning.",
        log=[remarks[0].line],
    )
