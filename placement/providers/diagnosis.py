"""Why a provider did not load, and what mends it. A cause is named only if the evidence has it."""

import re
from collections.abc import Mapping
from pathlib import Path

from placement import providers
from placement.common.errors import PlacementError
from placement.common.text import join_words
from placement.evidence.ort_errors import own_words
from placement.providers import display_name, qnn
from placement.providers.base import Explanation
from placement.providers.nvidia.libraries import Survey, list_gpus, mending_command, survey
from placement.providers.nvidia.provider import NO_DEVICE
from placement.runtime.ort import Installation, pip_command, release_numbers
from placement.runtime.process import Worker

# Only NVIDIA's devices and libraries can be listed so far.
__all__ = ["NO_DEVICE", "Survey", "list_gpus", "mending_command", "survey"]

_SYSTEM_NAMES = {"Darwin": "macOS"}
_FIRST_WITH_PLUGINS = (1, 23)

_NAMED_LIBRARY = re.compile(
    r'([\w.+-]+): cannot open shared object file: No such|depends on "([^"]+)" which is missing'
)


def explain_unavailable(
    provider: str,
    installation: Installation,
    error: str,
    found: Survey | None = None,
    for_program: bool = False,
) -> Explanation:
    """`error` is what the probe raised and logged; `found`, a survey that is already at hand."""
    collision = explain_collision(installation["distributions"], installation["python"])
    if provider not in installation["built_in_providers"]:
        return (
            _plugin_fault(provider, installation, error)
            or _lost_in_collision(provider, installation, collision)
            or _not_built_in(provider, installation, for_program)
        )
    if cause := providers.get(provider).explain_load_failure(installation, error, found):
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
    build = providers.get(provider).build
    if collision is None or build not in installation["distributions"]:
        return None
    keep = f"{build}=={installation['distributions'][build]}"
    return (
        f"{collision[0].removesuffix('.')}, and the build that loads has no "
        f"{display_name(provider)} provider.",
        f"{collision[1].rpartition(' ')[0]} {keep}",
    )


def _not_built_in(name: str, installation: Installation, for_program: bool) -> Explanation:
    provider, distributions = providers.get(name), [*installation["distributions"]]
    installed = distributions[0] if len(distributions) == 1 else "ONNX Runtime"
    detail = (
        f"This build ({installed} {installation['ort_version']}) has no {provider.label} provider."
    )
    if provider.systems and not installation["platform"].startswith(provider.systems):
        systems = join_words([_SYSTEM_NAMES.get(system, system) for system in provider.systems])
        return detail, f"{provider.label} exists only on {systems}."
    if provider.plugin:
        newer = "" if _takes_plugins(installation) else ", with ONNX Runtime 1.23 or later"
        pip = pip_command(installation["python"])
        # That one requires the plain build, which would overwrite the installed one.
        alone = "--no-deps " * (name == qnn.NAME)
        return detail, f"Add it{newer}: {pip} install {alone}{provider.plugin}"
    if provider.build and provider.build != installed:
        if for_program:
            return detail, f"Install {provider.build} in place of the program's ONNX Runtime."
        return detail, f"Install {provider.build} in an environment of its own and pass --python."
    return detail, "Name a build that has it with --python, or its plugin library with --plugin."


def _takes_plugins(installation: Installation) -> bool:
    return release_numbers(installation["ort_version"]) >= _FIRST_WITH_PLUGINS


def _plugin_fault(provider: str, installation: Installation, error: str) -> Explanation | None:
    """None unless the provider comes from a plugin."""
    if "not in available provider names" not in error and error.strip():
        # ORT knew the name, so a plugin had brought it.
        return _quoted(error), ""
    site_packages = Path(installation["package_folder"]).parent
    if providers.get(provider).preload or not any(site_packages.glob("onnxruntime_[eq]*")):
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
        if cause := providers.get(provider).explain_load_failure(installation, str(failure), None):
            return cause
        return f"The {name} plugin did not register: {own_words(str(failure))}", ""
    return explain_no_device(name) if provider in plugins["without_device"] else None


def explain_no_device(plugin: str) -> Explanation:
    return (
        f"The {plugin} plugin registered, but found no device.",
        "Check that this machine has hardware that it supports, and that hardware's driver.",
    )
