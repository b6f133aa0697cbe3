"""Where each node of an ONNX model runs under ONNX Runtime, why, and what fixes it."""

from placement.api import inspect, plan
from placement.api_compare import check, compare, diff
from placement.errors import PlacementError
from placement.record import Record, load

__all__ = ["PlacementError", "Record", "check", "compare", "diff", "inspect", "load", "plan"]
