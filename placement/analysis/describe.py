"""The graph's nodes and values in the record's own terms."""

import math
import re

from onnx import AttributeProto, TensorProto, helper

from placement import record
from placement.model.graph import Node, Value, dtype_name
from placement.model.protos import tensor_value

_MOST_ITEMS, _MOST_CHARACTERS = 16, 200
_BITS = {"bool": 8, "float": 32, "double": 64}


def describe_node(node: Node) -> record.Node:
    return record.Node(
        id=node.id,
        name=node.name,
        op=node.op,
        graph=node.graph,
        fate="unknown",
        domain=node.domain,
        version=node.version,
        inputs=[value.id if value else "" for value in node.inputs]
        + [value.id for value in node.captures],
        outputs=[value.id if value else "" for value in node.outputs],
        attributes={key: _attribute_text(node, key) for key in node.attributes},
        call=node.is_call,
    )


def describe_value(value: Value) -> record.Tensor:
    return record.Tensor(
        id=value.id,
        name=value.name,
        kind=value.kind,
        dtype=value.dtype,
        shape=value.shape,
        bytes=size_in_bytes(value.dtype, value.shape),
    )


def size_in_bytes(dtype: str | None, shape: list[record.Dimension] | None) -> int | None:
    if dtype is None or shape is None:
        return None
    sizes = [size for size in shape if isinstance(size, int)]
    width = re.search(r"\d+", dtype)
    bits = int(width[0]) if width else _BITS.get(dtype)
    return -(-math.prod(sizes) * bits // 8) if bits and len(sizes) == len(shape) else None


def _attribute_text(node: Node, key: str) -> str:
    attribute = node.attributes[key]
    if attribute.type == AttributeProto.TENSOR:
        return _tensor_text(attribute.t)
    if key in node.bodies:
        return f"graph of {len(node.bodies[key].nodes)} nodes"
    if node.op == "Cast" and key == "to":
        return dtype_name(attribute.i) or str(attribute.i)
    value = helper.get_attribute_value(attribute)
    if not isinstance(value, list):
        return _item_text(value)
    more = f", ... {len(value)} in all" if len(value) > _MOST_ITEMS else ""
    return f"[{', '.join(map(_item_text, value[:_MOST_ITEMS]))}{more}]"


def _item_text(item: object) -> str:
    if isinstance(item, bytes):
        text = item[:_MOST_CHARACTERS].decode(errors="replace")
        return text + "..." * (len(item) > _MOST_CHARACTERS)
    if isinstance(item, int | float):
        return str(item) if isinstance(item, int) else f"{item:g}"
    return type(item).__name__


def _tensor_text(tensor: TensorProto) -> str:
    """Values only where they can't be weights: a single number, or a short list of integers."""
    text = f"{dtype_name(tensor.data_type)}{list(tensor.dims)}"
    most = _MOST_ITEMS if tensor.data_type == TensorProto.INT64 else 1
    array = tensor_value(tensor) if math.prod(tensor.dims) <= most else None
    if array is None:
        return text
    return f"{text} {', '.join(map(_item_text, array.ravel().tolist()))}"
