"""What the evidence does not settle."""

from collections.abc import Iterator

from placement.analysis.findings.context import Context
from placement.analysis.findings.reasons import Group, Reason
from placement.analysis.findings.wording import (
    CAPTURE_THE_LOG,
    commonest,
    compare_without,
    model_argument,
)
from placement.common.text import plural
from placement.providers import CUDA, KERNEL_BASED, TENSORRT, display_name
from placement.record import Finding

COPY = Reason(
    "unexplained",
    "copies",
    "",
    "unknown",
    "The evidence has these copies, but not the kernels on either side of them.",
)


def explain(provider: str, op: str) -> Reason:
    text = f"{display_name(provider)} did not take it, and the evidence has no reason"
    return Reason(
        "unexplained", None, text, "unknown", "Only where the nodes went is known.", op=op
    )


def summarise(findings: list[tuple[Finding, Group]], context: Context) -> None:
    for finding, group in findings:
        finding.facts = {"ops": dict(group.ops.most_common())}
        if group.reason is COPY:
            copies = plural(len(group.charged), "copy", "copies")
            finding.message = f"The evidence does not show which nodes cause {copies}"
            finding.advice = "Run placement plan on the model, which ties each copy to its cause"
            continue
        provider = group.provider or ""
        nodes = plural(group.evidence.total(), "node")
        ops = f" ({commonest(group.ops)})" if group.ops else ""
        finding.message = f"{display_name(provider)} left {nodes}{ops}; the evidence has no reason"
        finding.advice = _advice(provider, context)


def _advice(provider: str, context: Context) -> str:
    model = model_argument(context.record)
    if provider == TENSORRT and context.record.mode != "planned":
        return f"For the likely reasons, run: placement plan {model} --providers trt,cuda"
    if provider in KERNEL_BASED and not context.seen.log.verbose:
        return CAPTURE_THE_LOG
    return compare_without(provider, context)


def find(context: Context) -> Iterator[Finding]:
    """A log of warnings alone says that nodes fell back, and not which."""
    log = context.seen.log
    remarks = context.remarks("memcpy_count", "not_assigned")
    if not remarks or context.record.kernels or log.passed_over or log.parser_refusals:
        return
    copies = sum(int(remark.subject or 0) for remark in remarks if remark.kind == "memcpy_count")
    message = "Some nodes went to CPU, maybe only shape arithmetic; the log does not say which"
    if copies:
        message = f"ONNX Runtime added {plural(copies, 'copy', 'copies')}; the log does not say why"
    yield Finding(
        kind="unexplained",
        severity="warning",
        evidence="unknown",
        provider=CUDA if copies else None,
        message=message,
        advice=CAPTURE_THE_LOG,
        basis="ORT's warning, in a log that has no lines on single nodes.",
        facts={"ops": {}},
        log=[remark.line for remark in remarks],
    )
