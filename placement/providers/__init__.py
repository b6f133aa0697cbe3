"""Provider names, and the few facts about each that ORT has no way to ask for."""

import difflib
import re
from collections.abc import Iterable, Mapping

from placement.common.errors import PlacementError
from placement.common.options import ProviderRequest

_SUFFIX = "ExecutionProvider"
CPU = "CPUExecutionProvider"
CUDA = "CUDAExecutionProvider"
TENSORRT = "TensorrtExecutionProvider"
OPENVINO = "OpenVINOExecutionProvider"
WEBGPU = "WebGpuExecutionProvider"
ROCM = "ROCMExecutionProvider"
DIRECTML = "DmlExecutionProvider"

DEFAULT_ORDER = (TENSORRT, CUDA, CPU)
# These run nodes one by one from a kernel registry. Any other may compile nodes into engines.
KERNEL_BASED = frozenset({CPU, CUDA, ROCM, WEBGPU, "JsExecutionProvider"})
# Their node times in a profile are the host's time to queue the work.
ASYNCHRONOUS = frozenset({CUDA, ROCM, WEBGPU, DIRECTML})

# Full name without the suffix: what people call it, then its short names.
_KNOWN = {
    "Tensorrt": ("TensorRT", "trt"),
    "CUDA": ("CUDA", "cuda"),
    "CPU": ("CPU", "cpu"),
    "OpenVINO": ("OpenVINO", "openvino"),
    "WebGpu": ("WebGPU", "webgpu"),
    "Dml": ("DirectML", "dml"),
    "CoreML": ("CoreML", "coreml"),
    "QNN": ("QNN", "qnn"),
    "MIGraphX": ("MIGraphX", "migraphx"),
    "ROCM": ("ROCm", "rocm"),
    "NvTensorRTRTX": ("TensorRT-RTX", "trt-rtx"),
    "Dnnl": ("oneDNN", "dnnl"),
    "Xnnpack": ("XNNPACK", "xnnpack"),
    "Nnapi": ("NNAPI", "nnapi"),
    "VitisAI": ("VitisAI", "vitisai"),
    "CANN": ("CANN", "cann"),
    "ACL": ("ACL", "acl"),
    "ArmNN": ("ArmNN", "armnn"),
    "Rknpu": ("RKNPU", "rknpu"),
    "VSINPU": ("VSINPU", "vsinpu"),
    "SNPE": ("SNPE", "snpe"),
    "WebNN": ("WebNN", "webnn"),
    "Js": ("JS", "js"),
    "Azure": ("Azure", "azure"),
}
_FULL_NAMES = {
    spelling.lower(): stem + _SUFFIX
    for stem, spellings in _KNOWN.items()
    for spelling in (stem, stem + _SUFFIX, *spellings)
}
_PRESETS = {
    "trt-fp16": ProviderRequest(TENSORRT, {"trt_fp16_enable": "True"}),
    "tensorrt-fp16": ProviderRequest(TENSORRT, {"trt_fp16_enable": "True"}),
}


def display_name(provider: str) -> str:
    stem = provider.removesuffix(_SUFFIX)
    return _KNOWN[stem][0] if stem in _KNOWN else stem


def short_name(provider: str) -> str:
    """The name to type after --providers."""
    stem = provider.removesuffix(_SUFFIX)
    return _KNOWN[stem][1] if stem in _KNOWN else provider


def is_known(provider: str) -> bool:
    return provider.removesuffix(_SUFFIX) in _KNOWN


def full_name(name: str) -> str:
    """ORT's name for any spelling. Other names pass: a plugin or a newer build may have them."""
    key = name.strip().lower()
    return _PRESETS[key].name if key in _PRESETS else _FULL_NAMES.get(key, name.strip())


def match_offered(name: str, offered: Iterable[str]) -> str:
    """Find a provider among those that a build and its plugins have, or suggest the nearest."""
    if is_known(name):
        return name
    spellings = {
        spelling.lower(): provider
        for provider in offered
        for spelling in (provider, provider.removesuffix(_SUFFIX))
    }
    if name.lower() in spellings:
        return spellings[name.lower()]
    choices = _FULL_NAMES | spellings | {"gpu": CUDA} | {preset: preset for preset in _PRESETS}
    nearest = difflib.get_close_matches(name.lower(), choices, n=1, cutoff=0.5)
    if nearest:
        raise PlacementError(
            f"unknown provider {name!r}; did you mean {short_name(choices[nearest[0]])!r}?"
        )
    raise PlacementError(
        f"unknown provider {name!r}; try trt, cuda, cpu, openvino or webgpu, "
        "or load a plugin with --plugin"
    )


def parse_providers(
    providers: str | Iterable[str | tuple[str, Mapping[str, object]]],
) -> list[ProviderRequest]:
    """Read "trt, cuda", or a list as ORT's own `providers=` takes it. CPU is appended."""
    entries = re.split(r"[,\s]+", providers) if isinstance(providers, str) else providers
    requests: dict[str, ProviderRequest] = {}
    for entry in entries:
        name, extra = (entry, {}) if isinstance(entry, str) else entry
        if not name.strip():
            continue
        request = _PRESETS.get(name.strip().lower(), ProviderRequest(full_name(name)))
        if request.name in requests:
            raise PlacementError(f"provider {display_name(request.name)} is listed twice")
        options = {**request.options, **{key: str(value) for key, value in extra.items()}}
        requests[request.name] = ProviderRequest(request.name, options)
    if not requests:
        raise PlacementError("the list of providers is empty; try --providers cuda,cpu")
    requests.setdefault(CPU, ProviderRequest(CPU))
    return list(requests.values())
