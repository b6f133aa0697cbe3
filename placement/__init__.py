"""Where each node of an ONNX model runs under ONNX Runtime, why, and what fixes it."""

import importlib
from typing import TYPE_CHECKING, Any

from placement.common.errors import PlacementError

if TYPE_CHECKING:
    from placement.api import check, compare, diff, inspect, plan, watch
    from placement.record import Record, load

__all__ = [
    "PlacementError",
    "Record",
    "check",
    "compare",
    "diff",
    "inspect",
    "load",
    "plan",
    "watch",
]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        """Loaded on use, so that the command line can start ORT before anything else."""
        if name in ("api", "record"):
            return importlib.import_module(f"{__name__}.{name}")
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(__getattr__("record" if name in ("Record", "load") else "api"), name)

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
