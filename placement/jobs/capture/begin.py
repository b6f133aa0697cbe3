"""Starts the session that is reported on. This needs no onnx, which can load while ORT works."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from placement import providers
from placement.common.options import ProviderRequest
from placement.providers import KERNEL_BASED
from placement.providers.loading import LoadedProviders
from placement.providers.options import for_second_look
from placement.runtime.ort import ModelFile, Ort

_FINAL_GRAPH = "final.onnx"


@dataclass(frozen=True)
class BegunSession(LoadedProviders):
    """ORT is creating it. The worker takes no other call until `finish_session`."""

    file: ModelFile
    graph: str | None  # the name under which ORT saves the final graph


def begin_session(
    ort: Ort,
    file: ModelFile,
    loaded: LoadedProviders,
    has_nameless_nodes: Callable[[], bool],
    profile: bool = False,
    claims: bool = False,
) -> BegunSession:
    """Tracing needs the assignment record only for engines; `claims` asks for it in any case."""
    requests, dumping = loaded.requests, list(map(_dumping_engines, loaded.requests))
    if dumping != requests and (not ort.installation["records_assignment"] or has_nameless_nodes()):
        # Only a provider's dumps can then tell which nodes an engine holds.
        requests = dumping
    # Saving the final graph fails the session if a provider has compiled anything.
    graph = _FINAL_GRAPH if KERNEL_BASED.issuperset(r.name for r in requests) else None
    options = for_second_look(ort.options) if ort.stand_ins else ort.options
    ort.begin_session(
        file,
        requests,
        options,
        observe=True,
        assignment=claims or not graph,
        profile=profile,
        graph=graph,
    )
    return BegunSession(loaded.providers, loaded.requests, file, graph)


def _dumping_engines(request: ProviderRequest) -> ProviderRequest:
    option = providers.get(request.name).dump_engines_option
    return replace(request, options={**request.options, option: "True"}) if option else request
