"""Which interpreter and which build of ORT this is. ORT's import may fail, so it comes late."""

import importlib.metadata
import importlib.util
import os
import platform
import sys
from typing import Any


def describe() -> dict[str, Any]:
    try:
        import onnxruntime as ort

        built_in = ort.get_available_providers()
    except Exception as error:
        raise RuntimeError(f"{sys.executable} cannot import onnxruntime: {error}") from error
    return {
        "python": sys.executable,
        "python_version": platform.python_version(),
        "platform": f"{platform.system()} {platform.machine()}",
        "cpu_count": os.cpu_count(),
        "ort_version": ort.__version__,
        "package_folder": os.path.dirname(ort.__file__),
        "built_in_providers": built_in,
        "distributions": _distributions(os.path.dirname(os.path.dirname(ort.__file__))),
        "records_assignment": hasattr(ort.InferenceSession, "get_provider_graph_assignment_info"),
    }


def _distributions(site_packages: str) -> dict[str, str]:
    """Name and version of each distribution that put an `onnxruntime` package here."""
    found = {}
    for entry in sorted(os.listdir(site_packages)):
        if entry.endswith(".dist-info") and entry.lower().startswith(("onnxruntime", "ort_")):
            distribution = importlib.metadata.Distribution.at(os.path.join(site_packages, entry))
            files = distribution.read_text("RECORD") or ""
            if any(line.startswith("onnxruntime/__init__.py") for line in files.splitlines()):
                found[distribution.metadata["Name"]] = distribution.version
    return found


def distributions() -> dict[str, str]:
    found = {}
    spec = importlib.util.find_spec("onnxruntime")
    for folder in (spec and spec.submodule_search_locations) or ():
        found.update(_distributions(os.path.dirname(folder)))
    return found
