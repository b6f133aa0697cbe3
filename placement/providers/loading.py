"""Loads the requested providers in a worker, and says why any of them does not load."""

import hashlib
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from placement import providers
from placement.common import shell
from placement.common.errors import PlacementError
from placement.common.options import ProviderRequest
from placement.evidence.ort_errors import own_words
from placement.providers import CPU, DEFAULT_ORDER, display_name, match_offered
from placement.providers.base import Explanation, MissingDriver
from placement.providers.diagnosis import explain_no_device, explain_unavailable
from placement.providers.options import safe_options
from placement.record import Provider
from placement.runtime.ort import Ort, with_absolute_paths
from placement.runtime.process import CallFailed, WorkerDied, WorkerTimedOut

# The providers "with_device", those "without_device", and of the first, those with "only_cpu".
Plugins = Mapping[str, Sequence[str]]


@dataclass(frozen=True)
class LoadedProviders:
    providers: list[Provider]  # all that were requested
    requests: list[ProviderRequest]  # those that loaded, with the options that they get


def load_providers(ort: Ort, for_program: bool = False) -> LoadedProviders:
    """Try each alone, so that one's failure costs no other its place or its options.

    `for_program` gives advice for a program, which another environment does not help.
    """
    built_in = ort.installation["built_in_providers"]
    wanted = ort.options.providers or [ProviderRequest(n) for n in DEFAULT_ORDER if n in built_in]
    if not ort.stand_ins:
        for function in preloads([r.name for r in wanted if r.name in built_in]):
            ort.set_up(function, step="loading the providers' libraries")
    plugins = _register_plugins(ort, wanted)
    offered = [*built_in, *plugins["with_device"], *plugins["without_device"]]
    entries, requests = [], []
    for request in with_options(wanted, ort.options.provider_options, offered):
        provider, has_no_device = providers.get(request.name), request.name in plugins["only_cpu"]
        given = provider.with_defaults(request.options) if has_no_device else request.options
        options = safe_options(request.name, given) if ort.stand_ins else given
        usable = ProviderRequest(request.name, with_absolute_paths(options))
        entry = Provider(name=request.name, status="active", options=dict(given))
        if fault := _load(ort, usable, plugins, for_program):
            entry.status, (entry.detail, entry.advice) = "unavailable", fault
        else:
            requests.append(_with_engine_cache(usable, ort))
            if has_no_device and (emulator := provider.describe_emulator(options)):
                entry.basis, entry.detail, entry.emulated = "simulated", emulator, True
        entries.append(entry)
    return LoadedProviders(entries, requests)


def _with_engine_cache(request: ProviderRequest, ort: Ort) -> ProviderRequest:
    """A provider's own key for an engine ignores options, so each set of them gets a folder."""
    own = ort.options
    if own.engine_cache is None or ort.stand_ins:
        return request
    settings = own.providers, own.provider_options, own.session_options, own.opt_level
    engines = own.engine_cache / hashlib.sha256(repr(settings).encode()).hexdigest()[:16]
    engines.mkdir(parents=True, exist_ok=True)
    more = providers.get(request.name).cache_options(
        engines, own.engine_cache.parent, request.options
    )
    return ProviderRequest(request.name, {**more, **request.options})


def preloads(names: Sequence[str]) -> list[str]:
    return list(dict.fromkeys(call for name in names for call in providers.get(name).preload))


def _register_plugins(ort: Ort, wanted: Sequence[ProviderRequest]) -> Plugins:
    libraries = [os.path.abspath(path) for path in ort.options.plugins]
    names = [request.name for request in wanted]
    try:
        return dict(ort.set_up("providers.register_plugins", libraries=libraries, wanted=names))
    except CallFailed as error:
        if libraries:
            raise PlacementError(f"--plugin: {own_words(str(error))}") from error
        return {"with_device": [], "only_cpu": [], "without_device": []}


def with_options(
    wanted: Sequence[ProviderRequest],
    provider_options: Mapping[str, Mapping[str, str]],
    offered: Sequence[str],
) -> list[ProviderRequest]:
    extra = {match_offered(name, offered): options for name, options in provider_options.items()}
    requests = []
    for request in wanted:
        name = match_offered(request.name, offered)
        requests.append(ProviderRequest(name, {**request.options, **extra.pop(name, {})}))
    if extra:
        name = display_name(next(iter(extra)))
        raise PlacementError(f"--provider-option is for {name}, which is not in --providers")
    return requests


def _load(
    ort: Ort, request: ProviderRequest, plugins: Plugins, for_program: bool
) -> Explanation | None:
    name, label = request.name, display_name(request.name)
    if name in plugins["without_device"]:
        return explain_no_device(label)
    if name not in (*ort.installation["built_in_providers"], *plugins["with_device"]):
        return explain_unavailable(name, ort.installation, "", for_program=for_program)
    if name == CPU:
        return None

    def probe(settings: Mapping[str, str]) -> str:
        step = f"loading {label}"
        return ort.worker.call("providers.probe", step=step, name=name, settings=settings) or ""

    try:
        error = probe(request.options)
        defaults = providers.get(name).with_defaults({}) if name in plugins["only_cpu"] else {}
        if error and request.options != defaults and not probe(defaults):
            raise PlacementError(f"{label} rejects its options: {own_words(error)}")
    except WorkerTimedOut:
        raise
    except WorkerDied as crash:
        ort.restart()
        error = str(crash)
    return _in_brief(explain_unavailable(name, ort.installation, error), ort) if error else None


def _in_brief(fault: Explanation, ort: Ort) -> Explanation:
    """With no driver, the libraries that are missing too are beside the point. doctor has them."""
    if not isinstance(fault, MissingDriver):
        return fault
    python = f" --python {shell.quote(str(ort.options.python))}" if ort.options.python else ""
    return f"{fault.summary}.", f"For details, run: placement doctor{python}"
