"""TensorRT won't start, because a tensor at the edge of an engine has no shape."""

from collections.abc import Iterator

from placement.analysis.findings.situation import Situation
from placement.record import Finding
from placement.runtime.providers import TENSORRT

_INFER = "Infer shapes with onnxruntime.tools.symbolic_shape_infer"


def find(situation: Situation) -> Iterator[Finding]:
    planned = situation.seen.missing_shape
    logged = [r for r in situation.seen.log.remarks if r.kind == "trt_missing_shape" and r.subject]
    tensor = planned.tensor if planned else logged[0].subject if logged else None
    if tensor is None:
        return
    values = situation.file.values if situation.file else []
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
