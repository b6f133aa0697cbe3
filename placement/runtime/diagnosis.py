"""Why a provider did not load, and what mends it. A cause is named only if the evidence has it."""

import os
import re
from collections.abc import Mapping
from pathlib import Path

from placement.common.errors import PlacementError
from placement.common.text import join_words
from placement.evidence.ort_errors import own_words
from placement.providers import CUDA, TENSORRT, display_name
from placement.record.doctor import Library
from placement.runtime import wheel
from placement.runtime.libraries import (
    Installation,
    Survey,
    mending_command,
    pip_command,
    survey,
)
from placement.runtime.process import Worker

Explanation = tuple[str, str]  # what is wrong, and what to do

# By display name. A build replaces the installed ORT; a plugin is added beside it.
_BUILDS = {
    "CUDA": "onnxruntime-gpu",
    "TensorRT": "onnxruntime-gpu",
    "OpenVINO": "onnxruntime-openvino",
    "DirectML": "onnxruntime-directml",
    "MIGraphX": "onnxruntime-migraphx",
    "ROCm": "onnxruntime-rocm",
    "CANN": "onnxruntime-cann",
    "QNN": "onnxruntime-qnn",
    "TensorRT-RTX": "onnxruntime-trt-rtx",
    "CoreML": "onnxruntime",
}
_PLATFORMS = {"DirectML": ("Windows", "Windows"), "CoreML": ("Darwin", "macOS")}
_PLUGINS = {"WebGPU": "onnxruntime-ep-webgpu"}
_FIRST_WITH_PLUGINS = (1, 23)

_LOAD_FAILED = re.compile("Failed to load library|Please install TensorRT|cannot open shared")
_NAMED_LIBRARY = re.compile(
    r'([\w.+-]+): cannot open shared object file: No such|depends on "([^"]+)" which is missing'
)
_OLD_DRIVER = re.compile("driver version is insufficient|CUDA failure 35:")
_CRASHED = "process died"
NO_DEVICE = re.compile("no CUDA-capable device|CUDA failure 100:")


def explain_unavailable(
    provider: str, installation: Installation, error: str, found: Survey | None = None
) -> Explanation:
    """`error` is what the probe raised and logged; `found`, a survey that is already at hand."""
    collision = explain_collision(installation["distributions"], installation["python"])
    if provider not in installation["built_in_providers"]:
        return (
            _plugin_fault(provider, installation, error)
            or _lost_in_collision(provider, installation, collision)
            or _not_built_in(provider, installation)
        )
    if provider in (CUDA, TENSORRT) and (
        cause := _nvidia_fault(provider, installation, error, found)
    ):
        return cause
    if named := _NAMED_LIBRARY.search(error):
        library = named[1] or named[2]
        return f"{library} is missing.", "Install it, or put its folder on the library path."
    # Mixed files can cause any error, but nothing shows that they caused this one.
    return _quoted(error), " ".join(collision) if collision else ""


def _quoted(error: str) -> str:
    words = own_words(error)
    return words if words.startswith("ONNX Runtime") else f"ONNX Runtime says: {words}"


def explain_collision(distributions: Mapping[str, str], python: str) -> Explanation | None:
    if len(distributions) < 2:
        return None
    pip = pip_command(python)
    # Every other build includes the plain one's CPU provider.
    keep = min(distributions, key=lambda name: (name == "onnxruntime", "gpu" not in name))
    return (
        f"{join_words([*distributions])} are installed over each other.",
        f"Keep one: {pip} uninstall -y {' '.join(distributions)} "
        f"&& {pip} install {keep}=={distributions[keep]}",
    )


def _lost_in_collision(
    provider: str, installation: Installation, collision: Explanation | None
) -> Explanation | None:
    build = _BUILDS.get(display_name(provider))
    if collision is None or build not in installation["distributions"]:
        return None
    keep = f"{build}=={installation['distributions'][build]}"
    return (
        f"{collision[0].removesuffix('.')}, and the build that loads has no "
        f"{display_name(provider)} provider.",
        f"{collision[1].rpartition(' ')[0]} {keep}",
    )


def _not_built_in(provider: str, installation: Installation) -> Explanation:
    name = display_name(provider)
    installed = next(iter(installation["distributions"]), "ONNX Runtime")
    if len(installation["distributions"]) > 1:
        installed = "ONNX Runtime"
    detail = f"This build ({installed} {installation['ort_version']}) has no {name} provider."
    system, called = _PLATFORMS.get(name, ("", ""))
    if not installation["platform"].startswith(system):
        return detail, f"{name} exists only on {called}."
    if provider in (CUDA, TENSORRT) and installation["platform"].startswith("Darwin"):
        return detail, f"{name} exists only on Linux and Windows."
    if name in _PLUGINS:
        newer = "" if _takes_plugins(installation) else ", with ONNX Runtime 1.23 or later"
        return (
            detail,
            f"Add it{newer}: {pip_command(installation['python'])} install {_PLUGINS[name]}",
        )
    if name in _BUILDS and _BUILDS[name] != installed:
        return detail, f"Install {_BUILDS[name]} in an environment of its own and pass --python."
    return detail, "Name a build that has it with --python, or its plugin library with --plugin."


def _takes_plugins(installation: Installation) -> bool:
    return wheel.release_numbers(installation["ort_version"]) >= _FIRST_WITH_PLUGINS


def _plugin_fault(provider: str, installation: Installation, error: str) -> Explanation | None:
    """None unless the provider comes from a plugin."""
    if "not in available provider names" not in error and error.strip():
        # ORT knew the name, so a plugin had brought it.
        return _quoted(error), ""
    site_packages = Path(installation["package_folder"]).parent
    if provider in (CUDA, TENSORRT) or not any(site_packages.glob("onnxruntime_[eq]*")):
        return None
    name = display_name(provider)
    try:
        with Worker(Path(installation["python"]), timeout=60) as worker:
            if provider not in worker.call("providers.installed_plugins"):
                return None
            if not _takes_plugins(installation):
                old = f"ONNX Runtime {installation['ort_version']} can't load the {name} plugin."
                return old, "Plugins need ONNX Runtime 1.23 or later."
            plugins = worker.call("providers.register_plugins", libraries=[], wanted=[provider])
    except PlacementError as failure:
        return f"The {name} plugin did not register: {own_words(str(failure))}", ""
    return explain_no_device(name) if provider in plugins["without_device"] else None


def explain_no_device(plugin: str) -> Explanation:
    return (
        f"The {plugin} plugin registered, but found no device.",
        "Check that this machine has hardware that it supports, and that hardware's driver.",
    )


def _nvidia_fault(
    provider: str, installation: Installation, error: str, found: Survey | None
) -> Explanation | None:
    if NO_DEVICE.search(error):
        visible = os.environ.get("CUDA_VISIBLE_DEVICES")
        if visible is not None:
            return f"CUDA finds no GPU with CUDA_VISIBLE_DEVICES={visible!r}.", "Try it unset."
        return "CUDA finds no GPU.", "See what nvidia-smi lists; a container needs --gpus all."
    # Without a driver, ORT up to 1.22 crashes instead of raising.
    if not (_LOAD_FAILED.search(error) or _OLD_DRIVER.search(error) or _CRASHED in error):
        return None
    try:
        found = found or survey(installation)
    except PlacementError:
        return None
    if _LOAD_FAILED.search(error) and (missing := found.missing(provider)):
        command = mending_command(missing, found, installation)
        lack = describe_missing(missing, found)
        if found.lacks_driver:
            return f"No NVIDIA driver; {lack}.", f"With an NVIDIA GPU and driver, run: {command}"
        return f"{lack}.", f"Run: {command}"
    if found.lacks_driver:
        return (
            f"No NVIDIA driver ({wheel.DRIVER} does not load).",
            "Install the driver on a machine with an NVIDIA GPU; a container needs --gpus all.",
        )
    if _OLD_DRIVER.search(error) and found.driver_cuda:
        needed = found.components()[0].needed
        return (
            f"The NVIDIA driver serves CUDA up to {found.driver_cuda}, "
            f"too old for this build's CUDA {needed} libraries.",
            "Update the driver, or install an onnxruntime-gpu built for an older CUDA.",
        )
    return None


def describe_missing(missing: list[Library], found: Survey) -> str:
    """Such as "libcudnn.so.9 is missing (needs cuDNN 9, found 8)"."""
    faults = [f"{library.name} does not load" for library in missing if library.error]
    if absent := [library.name for library in missing if not library.error]:
        faults.insert(0, f"{join_words(absent)} {'is' if len(absent) == 1 else 'are'} missing")
    versions = []
    for component in found.components():
        if any(library.component == component.name for library in missing):
            have = join_words([str(major) for major in component.found]) or "none"
            if component.needed in component.found:
                whole = all(_is_on_disk(lib) for lib in missing if lib.component == component.name)
                have = "it, but not loadable" if whole else "part of it"
            versions.append(f"{component.name} {component.needed}, found {have}")
    return f"{', '.join(faults)} (needs {'; '.join(versions)})"


def _is_on_disk(library: Library) -> bool:
    return library.name in map(os.path.basename, library.files)
