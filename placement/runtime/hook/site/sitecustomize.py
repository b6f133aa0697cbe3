"""`placement run` puts this folder on PYTHONPATH, so that every Python below it starts the hook."""

import os
import sys


def _start_hook(package: str) -> None:
    import importlib.util

    spec = importlib.util.spec_from_file_location(
        "_placement_hook", os.path.join(package, "__init__.py")
    )
    assert spec and spec.loader
    hook = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(hook)
    hook.start_from_environment()


def _main() -> None:
    here = os.path.dirname(os.path.abspath(__file__))
    sys.path[:] = [entry for entry in sys.path if os.path.abspath(entry) != here]
    try:
        _start_hook(os.path.dirname(here))
    except Exception as error:
        notes = os.path.join(os.environ.get("PLACEMENT_RUN", ""), "notes")
        if os.access(notes, os.W_OK):
            with open(os.path.join(notes, "start.txt"), "w", encoding="utf-8") as note:
                note.write(f"placement could not attach to {sys.executable}: {error!r}.")
    # Now the one that this file hides. If there is none, Python expects the ImportError.
    del sys.modules["sitecustomize"]
    __import__("sitecustomize")


_main()
