"""Where each node of an ONNX model runs under ONNX Runtime, why, and what fixes it."""

from placement.api import inspect, plan
from placement.errors import PlacementError
from placement.record import Record, load

__all__ = ["PlacementError", "Record", "inspect", "load", "plan"]
