"""Create the session that is reported on, and keep what ORT tells about it."""

import re
from dataclasses import replace
from pathlib import Path

from placement.analysis.observations import Failure, Observations
from placement.common.errors import PlacementError
from placement.common.files import write_atomically
from placement.common.options import Options, ProviderRequest
from placement.evidence.assignment import Claim, ClaimedNode
from placement.evidence.ort_errors import own_words
from placement.jobs.loaded_model import LoadedModel
from placement.model.copies import has_nameless_nodes
from placement.model.load import read_model
from placement.providers import KERNEL_BASED, TENSORRT
from placement.runtime.ort import ModelFile, Ort
from placement.runtime.process import CallFailed, WorkerError, WorkerTimedOut

FINAL_GRAPH = "final.onnx"
_NOT_LOADED = re.compile(r"Load model from .*? failed:\s*", re.DOTALL)
_TOO_NEW = (
    re.compile(r"(?P<what>Opset) (?P<has>\d+) is under development.*?till opset (?P<most>\d+)"),
    re.compile(
        r"model (?P<what>IR version): (?P<has>\d+), max supported IR version: (?P<most>\d+)"
    ),
)
_FAILED_NODE = re.compile(
    r"Non-zero status code returned while running (\S+) node\. Name:'(.*?)' Status Message: ",
    re.DOTALL,
)


def begin(ort: Ort, subject: LoadedModel, model: ModelFile, profile: bool) -> None:
    """Start the session; the caller can work meanwhile, and then calls `finish`."""
    ort.overrides = subject.overrides
    requests = ort.requests
    if any(request.name == TENSORRT for request in requests) and (
        not ort.installation["records_assignment"] or has_nameless_nodes(subject.model)
    ):
        # Only TensorRT's dumps can then tell which nodes an engine holds.
        requests = [
            replace(r, options={**r.options, "trt_dump_subgraphs": "True"})
            if r.name == TENSORRT
            else r
            for r in requests
        ]
    # Saving the final graph fails the session if a provider has compiled anything.
    graph = FINAL_GRAPH if KERNEL_BASED.issuperset(r.name for r in requests) else None
    ort.begin_session(model, requests, observe=True, profile=profile, graph=graph)


def finish(ort: Ort, subject: LoadedModel, seen: Observations) -> None:
    compiles = seen.may_compile
    try:
        session = ort.await_session("creating the session" + " and building engines" * compiles)
    except WorkerError as error:
        _refuse_bad_input(error, ort, subject)
        seen.failure = describe_failure("session_failed", error)
        return
    seen.session_us = session.us
    seen.claims = _dumped_engines(ort.worker.folder) or session.claims
    requested = {request.name for request in ort.requests}
    for provider in seen.providers:
        if provider.name in requested and provider.name not in session.providers:
            provider.status = "unavailable"
            provider.detail = "It loads by itself, but ONNX Runtime left it out of this session."
            provider.advice = "Run again with --save-evidence DIR and read the log."
    ort.requests = [request for request in ort.requests if request.name in session.providers]
    if compiles and not ort.installation["records_assignment"]:
        seen.notes.append(
            f"ONNX Runtime {ort.installation['ort_version']} keeps no assignment record (1.24 "
            "does), so only TensorRT's engines, or a single one, can be told node by node."
        )


def _refuse_bad_input(error: WorkerError, ort: Ort, subject: LoadedModel) -> None:
    """A file or an option that ORT can't take at all leaves nothing to report on."""
    text, release = str(error), f"ONNX Runtime {ort.installation['ort_version']}"
    if not isinstance(error, CallFailed):
        return
    if text.startswith("--session-option"):
        raise PlacementError(text)
    if ort.options.custom_ops and "Failed to load library" in text:
        raise PlacementError(f"--custom-ops: {own_words(text)}")
    if "escapes model directory" in text:
        raise PlacementError(
            f"{release} won't follow the link to {subject.path}'s external data; copy the files "
            "into one folder (hf download --local-dir), or use another ONNX Runtime"
        )
    for pattern in _TOO_NEW:
        if found := pattern.search(text):
            what = found["what"].replace("Opset", "opset")
            raise PlacementError(
                f"{subject.path} has {what} {found['has']}, and {release} reads up to "
                f"{found['most']}; export at a lower {what}, or use a newer ONNX Runtime"
            )
    if found := _NOT_LOADED.search(text):
        reason = own_words(text[found.end() :])
        hint = "; name its library with --custom-ops" * ("not a registered function" in reason)
        raise PlacementError(f"{release} cannot load {subject.path}: {reason}{hint}")


def describe_failure(outcome: str, error: WorkerError) -> Failure:
    text = str(error)
    failure = Failure(outcome, own_words(text), timed_out=isinstance(error, WorkerTimedOut))
    # A failure in a body is reported through each node around it, so the last is the innermost.
    if nodes := list(_FAILED_NODE.finditer(text)):
        failure.op, failure.node = nodes[-1].groups()
        failure.message = own_words(text[nodes[-1].end() :])
    return failure


def _dumped_engines(folder: Path) -> list[Claim]:
    claims = []
    dumps = folder.glob(f"{TENSORRT}_TRTKernel_*_[0-9]*.onnx")
    for path in sorted(dumps, key=lambda path: int(path.stem.rpartition("_")[2])):
        nodes = [ClaimedNode(n.op_type, n.name, n.output[0]) for n in read_model(path).graph.node]
        claims.append(Claim(TENSORRT, nodes, path.stem))
        path.unlink()
    return claims


def save_log(ort: Ort, name: str = "ort.log") -> None:
    if folder := ort.options.save_evidence:
        write_atomically(folder / name, ort.worker.log_path.read_bytes())


def save_profile(options: Options, profile: Path | None) -> None:
    if options.save_evidence and profile:
        write_atomically(options.save_evidence / "profile.json", profile.read_bytes())


def without(requests: list[ProviderRequest], *names: str) -> list[ProviderRequest]:
    return [request for request in requests if request.name not in names]
