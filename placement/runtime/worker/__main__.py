"""Answer calls from runtime/process.py, one JSON line each way, until stdin closes."""

import ctypes
import importlib
import json
import os
import signal
import sys
import types

_PACKAGE = "placement_worker"
_PR_SET_PDEATHSIG = 1


def serve() -> None:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    if sys.platform == "linux":
        import resource

        # A run that hangs must not outlive a parent that was killed outright.
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))

    # This folder becomes a package of its own: placement itself may not be installed here.
    folder = os.path.dirname(os.path.abspath(__file__))
    sys.path[:] = [
        entry for entry in sys.path if os.path.realpath(entry) != os.path.realpath(folder)
    ]
    package = sys.modules[_PACKAGE] = types.ModuleType(_PACKAGE)
    package.__path__ = [folder]

    # Whatever ORT prints joins its log instead of our replies.
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    for line in sys.stdin:
        request = json.loads(line)
        module, function = request["function"].split(".")
        try:
            target = getattr(importlib.import_module(f"{_PACKAGE}.{module}"), function)
            reply = {"result": target(**request["arguments"])}
        except Exception as error:
            reply = {"error": str(error) or type(error).__name__}
        sys.stdout.flush()
        print(json.dumps({"placement": 1, **reply}), file=replies, flush=True)


if __name__ == "__main__":
    serve()
