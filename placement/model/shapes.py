"""The types and shapes of a model's tensors at given input shapes, without running it."""

from collections.abc import Mapping, Sequence

import onnx
from onnx import ModelProto


def infer_shapes(
    model: ModelProto,
    input_shapes: Mapping[str, Sequence[int]],
    known: Mapping[str, tuple[str, Sequence[int]]] = {},
) -> ModelProto:
    copy = ModelProto()
    copy.CopyFrom(model)
    del copy.graph.value_info[:]
    for value in copy.graph.input:
        if value.name in input_shapes and value.type.HasField("tensor_type"):
            elem_type = value.type.tensor_type.elem_type
            value.type.CopyFrom(
                onnx.helper.make_tensor_type_proto(elem_type, input_shapes[value.name])
            )
    try:
        return onnx.shape_inference.infer_shapes(copy, data_prop=True)
    except Exception:
        return copy
