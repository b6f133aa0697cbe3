"""Which interpreter and which build of ORT this is. ORT's import may fail, so it comes late."""

import importlib.util
import os
import platform
import re
import sys
from typing import Any

from ...common.blas import import_numpy


def describe() -> dict[str, Any]:
    try:
        import_numpy()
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
    """Name and version of each distribution that put an `onnxruntime` package here.

    Importing importlib.metadata for these two fields would hold the session up by 35 ms.
    """
    found = {}
    for entry in sorted(os.listdir(site_packages)):
        if entry.endswith(".dist-info") and entry.lower().startswith(("onnxruntime", "ort_")):
            folder = os.path.join(site_packages, entry)
            if re.search(r"^onnxruntime/__init__\.py", _text(folder, "RECORD"), re.MULTILINE):
                headers = _text(folder, "METADATA").partition("\n\n")[0]
                fields = dict(re.findall(r"^(Name|Version): *(\S+)", headers, re.MULTILINE))
                found[fields.get("Name", entry)] = fields.get("Version", "")
    return found


def _text(folder: str, name: str) -> str:
    try:
        with open(os.path.join(folder, name), encoding="utf-8", errors="replace") as file:
            return file.read()
    except OSError:
        return ""


def distributions() -> dict[str, str]:
    found = {}
    spec = importlib.util.find_spec("onnxruntime")
    for folder in (spec and spec.submodule_search_locations) or ():
        found.update(_distributions(os.path.dirname(folder)))
    return found
