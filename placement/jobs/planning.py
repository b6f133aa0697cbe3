"""Ask ORT for its partition without running anything, over stand-ins where a GPU would be."""

from collections.abc import Callable, Mapping, Sequence

from placement.analysis.assemble import assemble
from placement.analysis.observations import MissingShape, Observations
from placement.common.errors import PlacementError
from placement.jobs import observe
from placement.jobs.blame import assign_blame
from placement.jobs.final_graph import find_final_graph
from placement.jobs.loaded_model import LoadedModel, input_shapes
from placement.model.copies import add_ranks, load_editable
from placement.model.inputs import plan_inputs
from placement.model.shapes import infer_shapes
from placement.providers import CUDA, TENSORRT, display_name
from placement.record import Input, Provider, Record
from placement.runtime.ort import ModelFile, Ort
from placement.runtime.registry import own_registry
from placement.runtime.standins import read_refusals

Shapes = Mapping[str, tuple[str, Sequence[int]]]


def make_plan(
    ort: Ort,
    subject: LoadedModel,
    measured: Shapes | None = None,
    meanwhile: Callable[[], None] | None = None,
) -> Record:
    """`measured` has the shapes that a run on other providers saw, by tensor name."""
    inputs = plan_inputs(subject.model, ort.options.inputs)
    seen = Observations("planned", ort.load_providers())
    _mark_basis(seen.providers, ort)
    model = subject.file
    observe.begin(ort, subject, model, profile=False)
    file = subject.graph(inputs, measured)
    result = subject.new_record("planned", ort.options, ort.installation, inputs)
    if meanwhile:
        meanwhile()
    _finish(ort, subject, seen)

    if tensor := _tensor_without_shape(seen):
        model = _with_ranks(ort, subject, inputs, measured or {})
        _try_again(ort, subject, model, seen)
        seen.missing_shape = MissingShape(tensor, inferred=seen.failure is None)
    if seen.failure and TENSORRT in seen.active:
        model = subject.file
        _leave_tensorrt_out(ort, subject, seen)
    observe.save_log(ort, "ort.log" if measured is None else "plan.log")
    seen.predicted_refusals = read_refusals(ort.worker.folder)

    final = find_final_graph(ort, subject, model, file, seen)
    if seen.failure:
        assign_blame(seen.failure, ort, subject, None)
    ort.worker.stop()
    seen.registry = own_registry(ort, seen, file)
    return assemble(result, file, final, seen)


def _finish(ort: Ort, subject: LoadedModel, seen: Observations) -> None:
    observe.finish(ort, subject, seen)
    seen.log = ort.session_log()


def _try_again(ort: Ort, subject: LoadedModel, model: ModelFile, seen: Observations) -> None:
    seen.failure = None
    observe.begin(ort, subject, model, profile=False)
    _finish(ort, subject, seen)


def _leave_tensorrt_out(ort: Ort, subject: LoadedModel, seen: Observations) -> None:
    """If the session then starts, TensorRT was what stopped it."""
    failure = seen.failure
    if failure is None or failure.timed_out:
        return
    if not ort.worker.alive:
        ort.restart()
    ort.requests = observe.without(ort.requests, TENSORRT)
    _try_again(ort, subject, subject.file, seen)
    if seen.failure is None:
        tensorrt = next(provider for provider in seen.providers if provider.name == TENSORRT)
        tensorrt.status = "unavailable"
        tensorrt.detail = (
            f"ONNX Runtime fails with it, so this plan leaves it out: {failure.message}"
        )
        if subject.model.functions and not seen.missing_shape:
            tensorrt.advice = "Inline the model's local functions, as placement fix does."


def _mark_basis(providers: Sequence[Provider], ort: Ort) -> None:
    if ort.stand_ins is None:
        return
    after_prediction = False
    for provider in providers:
        if provider.name in (TENSORRT, CUDA) and provider.status != "active":
            raise PlacementError(
                f"the stand-ins don't fit {display_name(provider.name)} in ONNX Runtime "
                f"{ort.installation['ort_version']} ({provider.detail.rstrip('.')}); plan with "
                "onnxruntime-gpu 1.32 in another environment, named by --python"
            )
        if provider.name == TENSORRT:
            after_prediction = True
            version = ort.stand_ins.tensorrt_version
            provider.detail = f"Predicted from the operators that TensorRT {version} documents."
        elif after_prediction and provider.status == "active":
            provider.detail = "It is offered what TensorRT is predicted to leave."
        elif provider.name == CUDA:
            provider.detail = "ONNX Runtime's own decision, over stand-ins for NVIDIA's libraries."
        if provider.status == "active":
            simulated = any(p.name == CUDA for p in providers[: providers.index(provider) + 1])
            provider.basis = (
                "predicted" if after_prediction else "simulated" if simulated else "observed"
            )


def _tensor_without_shape(seen: Observations) -> str | None:
    if seen.failure is None:
        return None
    return next((r.subject for r in seen.log.remarks if r.kind == "trt_missing_shape"), None)


def _with_ranks(
    ort: Ort, subject: LoadedModel, inputs: Sequence[Input], measured: Shapes
) -> ModelFile:
    proto = load_editable(subject.path)
    add_ranks(proto, infer_shapes(subject.model, input_shapes(inputs), measured))
    copy = subject.copy_at(ort.worker.folder / "inferred.onnx")
    copy.path.write_bytes(proto.SerializeToString())
    return copy
