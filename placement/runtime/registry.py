"""Get the kernel registry, which tells apart the causes behind "kernel not found".

Reading it crashes ORT unless CUDA and TensorRT both load, so it is read in a process of its own,
over the stand-ins if need be, and kept in the user's cache. Failing that, the provider is probed.
"""

import contextlib
import hashlib
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec

from placement.analysis.observations import Observations
from placement.common.errors import PlacementError
from placement.common.files import write_atomically
from placement.common.options import Options, ProviderRequest
from placement.evidence.registry import Registry
from placement.providers import CPU, CUDA, TENSORRT
from placement.runtime import standins
from placement.runtime.ort import Ort, start_ort
from placement.runtime.process import Worker
from placement.runtime.standins.cache import cache_root

if TYPE_CHECKING:
    from placement.model.graph import Graph

_STEP = "reading the kernel registry"
_LAYOUT = 1  # of the cached file


def own_registry(ort: Ort, seen: Observations, file: "Graph") -> Registry | None:
    """That of the ORT which made the session. None if no node needs it, or it can't be had."""
    missed = _missed_by(seen)
    plugins = missed - {*ort.installation["built_in_providers"]}
    registry = _of_plugins(ort.options, plugins) if plugins else None
    if missed - plugins and (
        built_in := _built_in(ort.installation, ort.options, natively=ort.stand_ins is None)
    ):
        built_in.kernels |= registry.kernels if registry else {}
        registry = built_in
    return registry or (_probed(ort, seen, file) if missed else None)


def local_registry(seen: Observations, python: Path | None = None) -> Registry | None:
    """This machine's, for `seen.registry` of an import. Findings call what it says inferred.

    `seen` needs its providers, log and profile. None if no node needs it, or it can't be had.
    """
    on_cpu = seen.profile and any(kernel.provider == CPU for kernel in seen.profile.kernels)
    if CUDA not in _missed_by(seen) and not (CUDA in seen.active and on_cpu):
        return None
    try:
        with Worker(python) as worker:
            installation = worker.call("installation.describe", step="importing onnxruntime")
    except PlacementError:
        return None
    registry = _built_in(installation, Options(python=python), natively=True)
    return registry and msgspec.structs.replace(registry, source="local")


def _missed_by(seen: Observations) -> set[str]:
    lines = seen.log.passed_over
    return {line.provider for line in lines if line.provider and line.reason == "kernel_not_found"}


def _built_in(installation: Mapping[str, Any], options: Options, natively: bool) -> Registry | None:
    path = _cache_path(installation)
    with contextlib.suppress(OSError, msgspec.DecodeError):
        return msgspec.json.decode(path.read_bytes(), type=Registry)
    for env in _environments(options, natively):
        with (
            contextlib.suppress(PlacementError),
            Worker(options.python, env, options.timeout) as worker,
        ):
            if not env and TENSORRT in installation["built_in_providers"]:
                worker.call("providers.preload_nvidia_libraries", step=_STEP, tensorrt=True)
            if kernels := worker.call("registry.built_in_kernels", step=_STEP):
                registry = _with_schemas(worker, installation, kernels)
                with contextlib.suppress(OSError, PlacementError):
                    path.parent.mkdir(parents=True, exist_ok=True)
                    write_atomically(path, msgspec.json.encode(registry))
                return registry
    return None


def _environments(options: Options, natively: bool) -> Iterator[dict[str, str]]:
    if natively:
        yield {}
    try:
        stand_ins = standins.prepare(options.python)
    except PlacementError:
        return
    yield stand_ins.env


def _of_plugins(options: Options, names: set[str]) -> Registry | None:
    """Not cached: what a plugin registers can depend on the device that it finds."""
    with contextlib.suppress(PlacementError), start_ort(_only(names, options)) as ort:
        ort.load_providers()
        kernels: dict[str, Any] = {}
        for name in names:
            kernels |= ort.worker.call("registry.plugin_kernels", step=_STEP, name=name)
        return _with_schemas(ort.worker, ort.installation, kernels)
    return None


def _probed(original: Ort, seen: Observations, file: "Graph") -> Registry | None:
    from placement.runtime.registry_probe import probe_kernels

    names = _missed_by(seen)
    options = _only(names, original.options)
    with contextlib.suppress(PlacementError), start_ort(options, original.stand_ins) as ort:
        ort.load_providers()
        registry = _with_schemas(ort.worker, ort.installation, {})
        registry.source = "probed"
        for name in names:
            lines = (line for line in seen.log.passed_over if line.reason == "kernel_not_found")
            ops = {line.op for line in lines if line.provider == name}
            nodes = [node for node in file.nodes if node.op in ops and not node.is_call]
            probe_kernels(ort.worker, name, nodes, registry)
        return registry
    return None


def _only(providers: set[str], options: Options) -> Options:
    requests = [ProviderRequest(name) for name in sorted(providers)]
    return replace(options, providers=requests, provider_options={})


def _with_schemas(
    worker: Worker, installation: Mapping[str, Any], kernels: dict[str, Any]
) -> Registry:
    schemas = worker.call("registry.schemas", step=_STEP)
    fields = {"version": installation["ort_version"], "kernels": kernels, "schemas": schemas}
    return msgspec.convert(fields, Registry)


def _cache_path(installation: Mapping[str, Any]) -> Path:
    """Two builds of one release differ in their libraries."""
    libraries = sorted(Path(installation["package_folder"], "capi").glob("*onnxruntime*"))
    stamps = [(str(path), path.stat().st_size, path.stat().st_mtime_ns) for path in libraries]
    digest = hashlib.sha256(ascii((_LAYOUT, stamps)).encode()).hexdigest()[:16]
    return cache_root() / "registries" / f"{installation['ort_version']}-{digest}.json"
