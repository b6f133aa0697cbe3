"""The final graph from a session's evidence, with second looks where ORT could not save it."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import onnx

from placement.analysis.kernels.copies import without_tokens
from placement.analysis.kernels.engines import Assignment, Engine, assign, engine_number
from placement.analysis.kernels.listed import from_list, list_kernels
from placement.analysis.kernels.placeholders import with_placeholders
from placement.analysis.kernels.rebase import rebase
from placement.analysis.kernels.saved import from_saved_graph
from placement.analysis.kernels.split import SecondLook, from_split_graph
from placement.analysis.kernels.types import FinalGraph
from placement.analysis.lineage import Lineage, trace
from placement.analysis.lineage.operators import COPIES
from placement.analysis.observations import Observations
from placement.common.errors import PlacementError
from placement.common.options import ProviderRequest
from placement.evidence.assignment import Claim
from placement.evidence.log.types import Placed
from placement.evidence.ort_errors import own_words
from placement.jobs.loaded_model import LoadedModel
from placement.jobs.observe import FINAL_GRAPH, without
from placement.model.copies import load_editable, name_every_node, original_name
from placement.model.graph import Graph, build_graph
from placement.model.load import read_model
from placement.model.shapes import infer_shapes
from placement.providers import CPU, CUDA, KERNEL_BASED
from placement.runtime.ort import ModelFile, Ort
from placement.runtime.process import CallFailed
from placement.runtime.standins import safe_options

_STEP = "tracing the nodes around the engines"


def find_final_graph(
    ort: Ort, subject: LoadedModel, model: ModelFile, file: Graph, seen: Observations
) -> FinalGraph:
    listed = list_kernels(seen.log, seen.profile)
    if seen.session_us is None:
        return FinalGraph()
    saved = ort.session_folder / FINAL_GRAPH
    try:
        if saved.exists():
            return from_saved_graph(file, build_graph(read_model(saved), "f"), seen.log)
        return _SplitGraph(ort, subject, file, seen, listed).trace(model)
    except PlacementError as error:
        final = from_list(file, listed or [], seen.log)
        final.notes.append(f"Kernels were matched by name alone: {own_words(str(error))}")
        return final


class _SplitGraph:
    def __init__(
        self,
        ort: Ort,
        subject: LoadedModel,
        file: Graph,
        seen: Observations,
        listed: list[Placed] | None,
    ) -> None:
        self._ort, self._subject, self._file = ort, subject, file
        self._seen, self._listed = seen, listed
        self._looks = 0

    def trace(self, model: ModelFile) -> FinalGraph:
        claims, log = self._seen.claims or [], self._seen.log
        proto, middle, to_middle = self._middle_graph(model)
        assignment = assign(middle, to_middle, claims, self._listed)
        if assignment.ambiguous and (named := self._look_with_names(model, claims)):
            model, claims = named
            proto, middle, to_middle = self._middle_graph(model)
            assignment = assign(middle, to_middle, claims, self._listed)
        if assignment.engines is None:
            listed = self._listed or []
            final = from_list(middle, listed, log, assignment.providers, is_middle=True)
        else:
            look = self._look_around(proto, middle, assignment)
            final = from_split_graph(middle, assignment, look, self._listed, log)
        return rebase(final, to_middle)

    def _lenient_settings(self, level: str | None = None) -> dict[str, Any]:
        """Without the engines, nodes fall to CPU that the real session never put there."""
        settings = self._ort.settings(second_look=True, opt_level=level)
        settings["session_options"].pop("session.disable_cpu_ep_fallback", None)
        return settings

    def _middle_graph(self, model: ModelFile) -> tuple[onnx.ModelProto, Graph, Lineage]:
        """The graph that providers claimed from: after basic optimisation, before any other."""
        ort = self._ort
        self._looks += 1
        name = f"middle{self._looks}.onnx"
        level = "disable" if ort.options.opt_level == "disable" else "basic"
        settings = self._lenient_settings(level)
        # CUDA keeps whole some functions that CPU would expand.
        requests = [_without_capture(r) for r in ort.requests if r.name == CUDA]
        requests.append(ProviderRequest(CPU))
        try:
            ort.begin_session(model, requests, settings, "session.save_partitioned", graph=name)
            ort.worker.receive(_STEP)
        except CallFailed:  # before 1.23 there is no compile API
            ort.begin_session(model, requests[-1:], settings, graph=name, keep_weights=True)
            ort.await_session(_STEP)
        proto = load_editable(ort.worker.folder / name)
        middle = build_graph(proto := _with_types(proto), "m")
        return proto, middle, trace(self._file, middle)

    def _look_with_names(
        self, model: ModelFile, claims: Sequence[Claim]
    ) -> tuple[ModelFile, list[Claim]] | None:
        """Names can change a partition, so a named copy counts only if it is split the same way."""
        ort = self._ort
        proto = load_editable(model.path)
        name_every_node(proto)
        named = self._subject.copy_at(ort.worker.folder / "named.onnx")
        named.path.write_bytes(proto.SerializeToString())
        requests = [replace(r, options=_without_caches(r)) for r in ort.requests]
        ort.begin_session(named, requests, ort.settings(second_look=True), observe=True)
        try:
            again = ort.await_session(_STEP).claims or []
        except CallFailed:
            return None
        return (named, again) if _outline(again) == _outline(claims) else None

    def _look_around(
        self, proto: onnx.ModelProto, middle: Graph, assignment: Assignment
    ) -> SecondLook:
        ort, engines = self._ort, assignment.engines or []
        cut_proto = with_placeholders(proto, middle, engines)
        cut = build_graph(cut_proto, "c")
        if self._nothing_changed_outside(middle, engines):
            return SecondLook(cut, cut)
        path = ort.worker.folder / "cut.onnx"
        path.write_bytes(cut_proto.SerializeToString())
        # A provider that compiles and took nothing would take the placeholders' parts.
        compilers = {engine.kernel.provider for engine in engines}
        compilers |= (
            {*self._seen.active}
            - {k.provider for k in self._listed or () if k.op not in COPIES}
            - KERNEL_BASED
        )
        settings = self._lenient_settings()
        settings["initializers"] = []  # the middle graph has them already
        requests = [_without_capture(r) for r in without(ort.requests, *compilers)]
        ort.begin_session(ModelFile(path), requests, settings, observe=True, graph="around.onnx")
        try:
            ort.await_session(_STEP)
        except CallFailed as error:
            self._seen.notes.append(
                f"Kernels outside the engines were matched by name alone: {own_words(str(error))}"
            )
            return SecondLook(cut, cut)
        optimised = build_graph(read_model(ort.worker.folder / "around.onnx"), "o")
        return SecondLook(cut, optimised, ort.session_log())

    def _nothing_changed_outside(self, middle: Graph, engines: Sequence[Engine]) -> bool:
        inside = {node for engine in engines for node in engine.nodes()}
        outside = [(n.op, original_name(n.name)) for n in middle.root.walk() if n not in inside]
        kernels = [
            (kernel.op, kernel.name)
            for kernel in self._listed or ()
            if engine_number(kernel) is None and kernel.op not in COPIES
        ]
        return sorted(outside) == sorted(kernels) and len(set(outside)) == len(outside)


def _without_capture(request: ProviderRequest) -> ProviderRequest:
    """CUDA graphs rule out control flow, which the placeholders are."""
    options = {key: value for key, value in request.options.items() if key != "enable_cuda_graph"}
    return replace(request, options=options)


def _without_caches(request: ProviderRequest) -> dict[str, str]:
    options = safe_options(request.name, request.options)
    return {key: value for key, value in options.items() if "cache" not in key.lower()}


def _outline(claims: Sequence[Claim]) -> list[tuple[str, list[tuple[str, str]]]]:
    def stem(name: str) -> str:
        # Inlining gives a prefix only to nodes that have a name.
        name = without_tokens(original_name(name))
        return "" if name.startswith("_inlfunc_") else name

    return [(c.provider, sorted((n.op, stem(n.name)) for n in c.nodes)) for c in claims]


def _with_types(model: onnx.ModelProto) -> onnx.ModelProto:
    """Shapes only as far as ORT knows them, since fusions depend on that; types for all."""
    try:
        model = onnx.shape_inference.infer_shapes(model)
    except onnx.shape_inference.InferenceError:
        return model
    typed = {i.name for i in (*model.graph.value_info, *model.graph.output) if i.type.ByteSize()}
    if any(name and name not in typed for node in model.graph.node for name in node.output):
        for info in infer_shapes(model, {}).graph.value_info:
            if info.name not in typed:
                model.graph.value_info.append(info)
    return model
