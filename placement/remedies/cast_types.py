"""Run an operator in another type, with a Cast on either side.

`choices` says which types are exact for which operators, and which hold only for some values.
"""

from collections.abc import Sequence

from onnx import TensorProto
from onnx.defs import OpSchema

from placement.common.text import plural
from placement.model.protos import find_schema
from placement.remedies.choices import TypeChange
from placement.remedies.editor import ModelEditor, Refusal, Replacement, Target


def apply(editor: ModelEditor, target: Target) -> str:
    change: TypeChange = target.choice
    count = editor.rewrite_each(editor.targets(target), lambda new: _rewrite(new, change))
    return f"Cast {plural(count, f'{target.op} node')} from {change.original} to {change.dtype}"


def _rewrite(new: Replacement, change: TypeChange) -> None:
    node, opset = new.node, new.editor.opset
    schema = find_schema(node.op_type, "", opset)
    if schema is None:
        raise Refusal(f"{node.op_type} is not one of ONNX's operators")
    original, dtype = (
        TensorProto.DataType.Value(t.upper()) for t in (change.original, change.dtype)
    )
    data = 1 if node.op_type == "Where" else 0
    variable = schema.inputs[data].type_str
    if new.scope.info(node.input[data]).elem_type != original:
        raise Refusal(f"its data is not {change.original}")
    if f"tensor({change.dtype})" not in schema.inputs[data].types:
        raise Refusal(f"{node.op_type} does not take {change.dtype} at opset {opset}")

    def is_data(formals: Sequence[OpSchema.FormalParameter], position: int) -> bool:
        return bool(formals[min(position, len(formals) - 1)].type_str == variable)

    inputs = [
        new.op("Cast", name, to=dtype) if name and is_data(schema.inputs, at) else name
        for at, name in enumerate(node.input)
    ]
    outputs = [
        new.editor.new_name(f"{name}_{change.dtype}")
        if name and is_data(schema.outputs, at)
        else name
        for at, name in enumerate(node.output)
    ]
    new.like(node, node.op_type, *inputs)
    new.nodes[-1].output[:] = outputs
    for wide, name in zip(outputs, node.output, strict=True):
        if wide != name:
            new.op("Cast", wide, to=original, to_outputs=[name])
