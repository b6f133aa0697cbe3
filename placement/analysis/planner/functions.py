"""Operators that are defined by a body, which ORT expands where no provider has a kernel."""

import itertools
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping

import onnx
from onnx import AttributeProto, GraphProto, NodeProto, TensorProto, helper

from placement.analysis.lineage import Lineage, trace
from placement.analysis.lineage.operators import is_function
from placement.model.graph import Graph, Node, Scope, Value, build_graph
from placement.model.protos import (
    all_graphs,
    constant_tensor,
    find_schema,
    opset_versions,
    producers_first,
)

_INLINED = "_inlfunc_"


def scopes_of(proto: GraphProto, scope: Scope) -> list[tuple[GraphProto, Scope]]:
    """Each body before the graph that holds it. The graph is sorted and has no calls."""
    inner = [
        pair
        for node_proto, node in zip(proto.node, scope.nodes, strict=True)
        if node.bodies
        for attribute in node_proto.attribute
        if attribute.name in node.bodies
        for pair in scopes_of(attribute.g, node.bodies[attribute.name])
    ]
    return [*inner, (proto, scope)]


def restore_functions(basic: onnx.ModelProto, file: Graph) -> onnx.ModelProto:
    """Undo the expansions of the CPU provider that made the graph: others may have the kernel."""
    graph = build_graph(basic, "m")
    calls = tuple({f"{_INLINED}{node.op}" for node in file.nodes if node.is_call})
    inner = {
        v for v in graph.values if v.name.startswith(_INLINED) and not v.name.startswith(calls)
    }
    kept = {node.op for node in graph.nodes}
    if not inner and not any(
        is_function(n) and n.op not in kept | {"Constant"} for n in file.nodes
    ):
        return basic
    model = onnx.ModelProto()
    model.CopyFrom(basic)
    lineage = trace(file, graph)
    names = {old: new.name for new, old in lineage.values.items()}
    for proto, scope in scopes_of(model.graph, graph.root):
        replacements: dict[Node, list[NodeProto]] = {}
        for function, parts in _expansions(scope, inner, lineage):
            replacements |= {part: [] for part in parts}
            replacements[parts[-1]] = [_restored(function, parts, inner, lineage, names, proto)]
        _replace_nodes(proto, scope, replacements)
    return model


def _expansions(
    scope: Scope, inner: set[Value], lineage: Lineage
) -> Iterator[tuple[Node, list[Node]]]:
    """A function of the file, and the nodes that write its outputs or share tensors with those."""
    last: dict[Node, list[Node]] = defaultdict(list)
    for node in scope.nodes:
        sources = (lineage.values.get(value) for value in node.writes if value not in inner)
        writer = next((source.producer for source in sources if source), None)
        if writer:
            last[writer].append(node)
    for function, nodes in last.items():
        if all(node.op == function.op for node in nodes):
            continue
        parts, pending, own = set(nodes), list(nodes), False
        while pending:
            node = pending.pop()
            for value in inner.intersection((*node.reads, *node.writes)):
                own |= value.name.startswith(f"{_INLINED}{function.op}")
                linked = {n for n in (value.producer, *value.consumers) if n and n.scope is scope}
                pending += linked - parts
                parts |= linked
        if own or (lineage.fates.get(function) == "expanded" and len(parts) == len(nodes)):
            yield function, [node for node in scope.nodes if node in parts]


def _restored(
    function: Node,
    parts: list[Node],
    inner: set[Value],
    lineage: Lineage,
    names: Mapping[Value, str],
    graph: GraphProto,
) -> NodeProto:
    written = [value for part in parts for value in part.writes]
    read = dict.fromkeys(v for p in parts for v in p.reads if v not in inner and v not in written)
    known = {lineage.values.get(value): value.name for value in (*read, *written)}
    spare = [value for value in read if lineage.values.get(value) not in function.inputs]

    def name_of(value: Value) -> str:
        if name := known.get(value):
            return name
        if twin := next((other for other in spare if other.dtype == value.dtype), None):
            spare.remove(twin)
            return twin.name
        if value not in names:  # the body did not read it, and ORT dropped it
            dtype = getattr(TensorProto, (value.dtype or "float").upper())
            graph.initializer.add(name=f"{value.name}_{function.id}", data_type=dtype, dims=[0])
        return names.get(value, f"{value.name}_{function.id}")

    node = helper.make_node(
        function.op,
        [name_of(value) if value else "" for value in function.inputs],
        [known.get(value, value.name) if value else "" for value in function.outputs],
        function.name,
        domain=function.domain,
    )
    for key, attribute in function.attributes.items():
        node.attribute.append(attribute)
        node.attribute[-1].name = key
    return node


def expand_functions(
    model: onnx.ModelProto, graph: Graph, unclaimed: Collection[Node]
) -> onnx.ModelProto | None:
    """A copy with these nodes replaced by their bodies. None if none of them has one."""
    if not any(map(is_function, unclaimed)):
        return None
    result = onnx.ModelProto()
    result.CopyFrom(model)
    opsets, changed = opset_versions(model.opset_import), False
    types = {
        info.name: info.type
        for proto in all_graphs(model.graph)
        for info in (*proto.input, *proto.value_info, *proto.output)
    }
    tokens = itertools.count(len(graph.values))
    for proto, scope in scopes_of(result.graph, graph.root):
        replacements = {}
        for call, node in zip(proto.node, scope.nodes, strict=True):
            if node in unclaimed and (body := _body(call, node, opsets, types)):
                prefix = f"{_INLINED}{node.op}_token_{next(tokens)}_"
                replacements[node] = _inline(call, body, prefix, proto)
        _replace_nodes(proto, scope, replacements)
        changed |= bool(replacements)
    return result if changed else None


def _body(
    call: NodeProto, node: Node, opsets: Mapping[str, int], types: Mapping[str, onnx.TypeProto]
) -> onnx.FunctionProto | None:
    """Also gives the call the attributes that it leaves to their defaults."""
    schema = find_schema(node.op, node.domain, node.version)
    if schema is None or not is_function(node):
        return None
    for key, attribute in schema.attributes.items():
        if key not in node.attributes and attribute.default_value.name:
            call.attribute.append(attribute.default_value)

    def type_of(value: Value | None) -> bytes:
        if value and value.data:
            declared = helper.make_tensor_type_proto(value.data.data_type, value.data.dims)
            return declared.SerializeToString()
        return types.get(value.name if value else "", onnx.TypeProto()).SerializeToString()

    opset = opsets[node.domain]
    if schema.has_context_dependent_function:  # type: ignore[attr-defined]
        arguments = call.SerializeToString(), list(map(type_of, node.inputs))
        data = schema.get_context_dependent_function(*arguments)  # type: ignore[attr-defined]
    elif any(n <= opset for n in schema.function_opset_versions):  # type: ignore[attr-defined]
        data = schema.get_function_with_opset_version(opset)  # type: ignore[attr-defined]
    else:
        return None
    body = onnx.FunctionProto.FromString(data)
    return body if body.node else None


def _inline(
    call: NodeProto, body: onnx.FunctionProto, prefix: str, graph: GraphProto
) -> list[NodeProto]:
    """Tensors are named as ORT names them, which is how lineage knows an expansion."""
    bound = dict(itertools.zip_longest(body.input, call.input[: len(body.input)], fillvalue=""))
    bound |= {formal: name for formal, name in zip(body.output, call.output, strict=False) if name}
    arguments = {attribute.name: attribute for attribute in call.attribute}
    holder = GraphProto(node=body.node)
    _bind(holder, lambda name: name and bound.get(name, prefix + name), arguments)
    graph.initializer.extend(holder.initializer)
    return list(holder.node)


def _bind(
    graph: GraphProto, rename: Callable[[str], str], arguments: Mapping[str, AttributeProto]
) -> None:
    for info in (*graph.input, *graph.output, *graph.value_info):
        info.name = rename(info.name)
    for tensor in graph.initializer:
        tensor.name = rename(tensor.name)
    for node in graph.node:
        node.input[:], node.output[:] = map(rename, [*node.input]), map(rename, [*node.output])
        for attribute in list(node.attribute):
            key, reference = attribute.name, attribute.ref_attr_name
            if reference in arguments:
                attribute.CopyFrom(arguments[reference])
                attribute.name = key
            elif reference:
                node.attribute.remove(attribute)
            elif attribute.type == AttributeProto.GRAPH:
                _bind(attribute.g, rename, arguments)
    constants_to_initializers(graph)


def constants_to_initializers(graph: GraphProto) -> None:
    """ORT has no Constant nodes."""
    for at in reversed(range(len(graph.node))):
        node = graph.node[at]
        if node.op_type == "Constant":
            graph.initializer.append(constant_tensor(node) or TensorProto())
            graph.initializer[-1].name = node.output[0]
            del graph.node[at]


def _replace_nodes(
    proto: GraphProto, scope: Scope, replacements: Mapping[Node, list[NodeProto]]
) -> None:
    if replacements:
        pairs = zip(proto.node, scope.nodes, strict=True)
        holder = GraphProto(node=[n for old, node in pairs for n in replacements.get(node, [old])])
        del proto.node[:]
        proto.node.extend(producers_first(holder.node))
