"""A run's outputs, brought over from the worker."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from onnx import TensorProto, numpy_helper

from placement.runtime.ort import Ort

Array = np.ndarray[Any, Any]
# By output name, in the model's order. A tensor is one array; a sequence or a map is several.
Outputs = Mapping[str, Sequence[Array]]


def run_for_outputs(ort: Ort, step: str = "running the model") -> tuple[Outputs, float]:
    """Run once, after `set_feed`. Returns the outputs and the run's microseconds."""
    reply = ort.worker.call("outputs.run_and_save", step=step)
    return {name: list(map(_read, parts)) for name, parts in reply["outputs"]}, reply["us"]


def _read(part: Mapping[str, Any]) -> Array:
    if "strings" in part:
        return np.array(part["strings"], dtype=object).reshape(part["shape"])
    array: Array = np.load(part["path"], allow_pickle=False)
    os.remove(part["path"])
    if "elem_type" not in part:
        return array
    packed = TensorProto(data_type=part["elem_type"], dims=part["shape"], raw_data=array.tobytes())
    return numpy_helper.to_array(packed)
