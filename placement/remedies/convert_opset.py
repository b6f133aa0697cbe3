"""Move the model to another opset, at which the provider has kernels.

Going down is in `opset_downgrade`. Going up, onnx's converter gets the nodes whose form changed,
one at a time, so that all else in the file stays as it is.
"""

from onnx import ModelProto, defs, helper, numpy_helper, version_converter

from placement.model.protos import find_schema, subgraphs
from placement.remedies.editor import STANDARD, ModelEditor, Refusal, Replacement, Target
from placement.remedies.opset_downgrade import adds_only_types, check_last_window, step_down

# onnx's converter passes these revisions by, though they changed the result.
_MISCONVERTED = {("Resize", 11), ("Upsample", 10), ("Hardmax", 13)}


def apply(editor: ModelEditor, request: Target) -> str:
    source, target = editor.opset, request.choice
    editor.inline_functions()
    for site in editor.sites:
        node = site.node
        if node.domain not in STANDARD or not (old := find_schema(node.op_type, "", source)):
            continue
        new = Replacement(editor, site)
        try:
            schema = find_schema(node.op_type, "", target)
            if schema is None:
                raise Refusal("does not exist there")
            if schema.since_version < old.since_version:
                step_down(new, old, schema)
            elif schema.since_version > old.since_version and not subgraphs(node):
                _step_up(new, old, source, target)
        except Refusal as refusal:
            name = f"{node.op_type} {node.name!r}" if node.name else f"a {node.op_type} node"
            raise Refusal(f"opset {target} can't express {name}, which {refusal}") from None
    for entry in editor.model.opset_import:
        if entry.domain in STANDARD:
            entry.version = target
    return f"Converted from opset {source} to {target}"


def _step_up(new: Replacement, old: defs.OpSchema, source: int, target: int) -> None:
    node, schema = new.node, old
    for version in range(source + 1, target + 1):
        schema = find_schema(node.op_type, "", version) or schema
        if schema.since_version == version and (node.op_type, version) in _MISCONVERTED:
            raise Refusal(f"computes something else from opset {version}")
        if schema.since_version == version == 22:
            check_last_window(new, node)
    try:
        converted = version_converter.convert_version(_alone(new, source), target).graph
    except (RuntimeError, ValueError, version_converter.ConvertError) as error:
        if adds_only_types(old, schema):
            return
        raise Refusal(f"onnx can't convert: {str(error).strip().splitlines()[-1]}") from None
    names = {name: name for name in (*node.input, *node.output, "")}
    for tensor in converted.initializer:
        array = numpy_helper.to_array(tensor)
        names[tensor.name] = new.constant(array, array.dtype)
    for made in converted.node:
        for name in made.output:
            if name not in names:
                names[name] = new.editor.new_name(f"{node.output[0]}/{made.op_type}")
        made.input[:], made.output[:] = ([names[n] for n in ns] for ns in (made.input, made.output))
        if node.name and made.name == node.name:
            made.ClearField("metadata_props")
            made.metadata_props.extend(node.metadata_props)
        new.nodes.append(made)
    new.commit()


def _alone(new: Replacement, opset: int) -> ModelProto:
    node = new.node
    inputs, outputs = (
        [helper.make_value_info(n, new.scope.info(n).proto) for n in dict.fromkeys(names) if n]
        for names in (node.input, node.output)
    )
    graph = helper.make_graph([node], "node", inputs, outputs)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)])
