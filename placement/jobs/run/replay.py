"""Create a Python program's session again, in its own interpreter and with its own settings.

That gives ORT's log and final graph, as `report` has them, and costs the program nothing. The
graph counts only if it has the kernels of the program's profile, or its assignment record.
"""

import contextlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from placement import providers
from placement.analysis.kernels.types import FinalGraph
from placement.analysis.observations import active_names
from placement.common.errors import PlacementError
from placement.common.options import Options, ProviderRequest
from placement.evidence.registry import Registry
from placement.evidence.watched import Facts
from placement.jobs.capture.final_graph import find_final_graph
from placement.jobs.capture.registry import own_registry
from placement.jobs.capture.session import Session, create_session, save_evidence
from placement.jobs.loaded_model import LoadedModel, describe_environment
from placement.model.edits import load_editable
from placement.model.graph import Graph
from placement.providers import CPU, DEFAULT_ORDER
from placement.providers.loading import LoadedProviders, load_providers
from placement.providers.options import safe_options, safe_session_options, writing_no_files
from placement.record import Environment, Provider
from placement.runtime.ort import ModelFile, Ort, start_ort


@dataclass
class Replay:
    """As far as it got."""

    environment: Environment | None = None
    diagnosed: Mapping[str, Provider] = field(default_factory=dict)  # each, loaded by itself
    usable_gpus: Sequence[str] = ()  # providers; looked for only if the program asked for none
    session: Session | None = None
    final: FinalGraph | None = None
    registry: Registry | None = None
    problem: str = ""


def options_of(facts: Facts) -> Options:
    """Without what writes files or points into the program's memory."""
    asked = {r.name: safe_options(r.name, r.options) for r in facts.asked or ()}
    entries = safe_session_options(facts.session_options)
    safe = writing_no_files(Options(provider_options=asked, session_options=entries))
    names = dict.fromkeys([*asked, *(facts.got or ()), CPU])
    return Options(
        providers=[ProviderRequest(name, safe.provider_options.get(name, {})) for name in names],
        session_options=safe.session_options,
        opt_level=facts.opt_level,
        threads=facts.threads,
        python=Path(facts.python) if facts.python else None,
        plugins=[Path(path) for path in facts.plugins],
        custom_ops=[Path(path) for path in facts.custom_ops],
    )


class Replayer(contextlib.ExitStack):
    """Sessions on CPU share a worker. Another provider may leave one unfit for the next."""

    def __init__(self) -> None:
        super().__init__()
        self._idle: tuple[object, Ort] | None = None
        self._gpus: dict[object, list[str]] = {}

    def replay(
        self, facts: Facts, model: LoadedModel | None, graph: Graph | None, evidence: Path | None
    ) -> Replay:
        options, result = replace(options_of(facts), save_evidence=evidence), Replay()
        names = [request.name for request in options.providers or ()]
        process = facts.python, tuple(facts.variables.items())
        idle, self._idle = self._idle, None
        try:
            if idle and idle[0] == process and names == [CPU]:
                ort = idle[1]
            else:
                self.close()
                ort = self.enter_context(start_ort(options, env=facts.variables))
            if (version := ort.installation["ort_version"]) != facts.ort_version:
                raise PlacementError(f"the interpreter at hand has ONNX Runtime {version}")
            result.environment = describe_environment(ort.installation, with_gpus=True)
            if names == [CPU]:
                if process not in self._gpus:
                    self._gpus[process] = _usable_gpus(ort)
                result.usable_gpus = self._gpus[process]
            # One name that ORT doesn't know would fail them all.
            known = [*facts.built_in_providers, *(facts.got or ())]
            requests = [r for r in options.providers or () if _is_known(r.name, known)]
            ort.options = replace(options, providers=requests)
            loaded = load_providers(ort, for_program=True)
            result.diagnosed = {provider.name: provider for provider in loaded.providers}
            if model and graph and facts.got:
                _create(result, ort, facts, model, graph, loaded)
            self._idle = (process, ort) if names == [CPU] and ort.worker.alive else None
        except PlacementError as error:
            result.problem = str(error)
        return result


def _is_known(name: str, others: Sequence[str]) -> bool:
    return providers.is_known(name) or name in others


def _usable_gpus(ort: Ort) -> list[str]:
    built_in = ort.installation["built_in_providers"]
    on_gpu = [p.name for p in providers.ALL if p.asynchronous or p.name in DEFAULT_ORDER]
    requests = [ProviderRequest(name) for name in on_gpu if name in built_in and name != CPU]
    if not requests:
        return []
    ort.options = replace(ort.options, providers=requests)
    return active_names(load_providers(ort).providers)


def _create(
    result: Replay,
    ort: Ort,
    facts: Facts,
    model: LoadedModel,
    graph: Graph,
    loaded: LoadedProviders,
) -> None:
    got = facts.got or []
    # ORT's wrapper drops the providers' options when it tries again.
    requests = {r.name: ProviderRequest(r.name) if facts.fallback else r for r in loaded.requests}
    if missing := [name for name in got if name not in requests]:
        raise PlacementError(f"{providers.display_names(missing)} loads only inside the program")
    kept = LoadedProviders([result.diagnosed[n] for n in got], [requests[n] for n in got])
    file = _with_sizes(model, facts.free_dimensions, ort) if facts.free_dimensions else None
    session = create_session(ort, model, kept, file, claims=True)
    save_evidence(ort.options, "ort.log", ort.session_log_file())
    if session.failure:
        raise PlacementError(session.failure.message)
    result.session = session
    result.final = find_final_graph(ort, model, graph, session)
    result.registry = own_registry(ort, session.log, graph)


def _with_sizes(model: LoadedModel, sizes: Mapping[str, int], ort: Ort) -> ModelFile:
    """What add_free_dimension_override_by_name does."""
    proto = load_editable(model.path)
    for value in proto.graph.input:
        for dimension in value.type.tensor_type.shape.dim:
            if dimension.dim_param in sizes:
                dimension.dim_value = sizes[dimension.dim_param]
    return model.save_copy(proto, ort.worker.folder / "sized.onnx")
