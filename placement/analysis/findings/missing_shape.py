"""TensorRT won't start, because a tensor at the edge of an engine has no shape."""

from collections.abc import Iterator

from placement.analysis.findings.context import Context
from placement.providers import TENSORRT
from placement.record import Finding

_INFER = "Infer shapes with onnxruntime.tools.symbolic_shape_infer"


def find(context: Context) -> Iterator[Finding]:
    planned = context.seen.missing_shape
    logged = [r for r in context.seen.log.remarks if r.kind == "trt_missing_shape" and r.subject]
    tensor = planned.tensor if planned else logged[0].subject if logged else None
    if tensor is None:
        return
    values = context.file.values if context.file else []
    producer = next((v.producer for v in values if v.name == tensor and v.producer), None)
    origin = f", made by {producer.op} {producer.name!r}," if producer else ""
    message = f"TensorRT {'would' if planned else 'did'} not start: {tensor!r}{origin} has no shape"
    if planned:
        holds = "holds once shapes are inferred" if planned.inferred else "leaves TensorRT out"
        message += f". This plan {holds}"
    yield Finding(
        kind="missing_shape",
        severity="error",
        evidence="predicted" if planned else "observed",
        provider=TENSORRT,
        nodes=[producer.id] if producer else [],
        message=message,
        advice=_INFER,
        basis='ORT\'s own check: "TensorRT input ... has no shape specified".',
        facts={"tensor": tensor, "inferred": planned.inferred if planned else None},
        log=[remark.line for remark in logged[:1]],
    )
