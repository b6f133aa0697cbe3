"""Inputs and weights from files that runtime/feed.py and the user wrote. Nothing is unpickled."""

from typing import Any

import numpy as np
import onnxruntime as ort


def decode(value: dict[str, Any]) -> Any:
    kind = value["kind"]
    if kind == "sequence":
        return [decode(item) for item in value["items"]]
    if kind == "map":
        return dict(value["items"])
    if kind == "strings":
        return np.array(value["items"], dtype=object).reshape(value["shape"])
    if kind == "absent":
        return None
    array = np.load(value["path"], allow_pickle=False)
    if kind == "bits":
        return ort.OrtValue.ortvalue_from_numpy_with_onnx_type(array, value["elem_type"])
    return array


def map_weight(override: dict[str, Any]) -> Any:
    """An OrtValue over the file's own pages."""
    array = np.memmap(
        override["path"],
        dtype=override["dtype"],
        mode="c",
        offset=override["offset"],
        shape=tuple(override["shape"]),
    )
    if override["native"]:
        return ort.OrtValue.ortvalue_from_numpy(array)
    return ort.OrtValue.ortvalue_from_numpy_with_onnx_type(array, override["elem_type"])
