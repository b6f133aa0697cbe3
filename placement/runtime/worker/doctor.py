"""List an environment's distributions of ORT, and try a provider on a tiny model.

Only `run_tiny_model` imports ORT: the list must be had where that import fails.
"""

import importlib.util
import os
from typing import Any

from .installation import _distributions


def distributions() -> dict[str, str]:
    found = {}
    spec = importlib.util.find_spec("onnxruntime")
    for folder in (spec and spec.submodule_search_locations) or ():
        found.update(_distributions(os.path.dirname(folder)))
    return found


def run_tiny_model(provider: str, settings: dict[str, str], model: str, values: list[Any]) -> Any:
    """The model's output, computed by this provider alone."""
    import numpy as np
    import onnxruntime as ort

    from .providers import CPU, open_session

    options = ort.SessionOptions()
    if provider != CPU:
        options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
    session = open_session(bytes.fromhex(model), options, [(provider, settings)])
    return session.run(None, {"x": np.array(values, np.float32)})[0].tolist()
