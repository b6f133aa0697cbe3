"""Carries facts from a graph's inputs to its outputs, into subgraphs and function bodies."""

from collections import ChainMap
from collections.abc import Hashable, Iterable, Mapping, MutableMapping, Sequence
from functools import reduce

from onnx import (
    AttributeProto,
    FunctionProto,
    GraphProto,
    ModelProto,
    NodeProto,
    OperatorSetIdProto,
    TensorProto,
    TypeProto,
    helper,
)

from placement.model.inference import contrib
from placement.model.inference.declared import Declarations
from placement.model.inference.facts import (
    UNKNOWN,
    Fact,
    either,
    from_tensor,
    from_type,
    to_type,
    without_shape,
)
from placement.model.inference.standard import infer_standard
from placement.model.inference.values import with_values, without_idle_values
from placement.model.protos import FunctionKey, attribute, call_key, constant_tensor, find_schema

Facts = MutableMapping[str, Fact]
# A loop's body is walked until its shapes settle, so loops this deep start with none.
_MAX_SETTLING_LOOPS = 2


class Walk:
    """Writes what it learns into the model that it is given."""

    def __init__(self, model: ModelProto, declarations: Declarations) -> None:
        self.declarations = declarations
        self.functions = {(f.domain, f.name, f.overload): f for f in model.functions}
        self.opsets = _versions(model.opset_import)
        self.loops = 0
        self.seen: dict[Hashable, list[Fact]] = {}
        # One body serves every call, so it keeps what holds for them all.
        self.bodies: dict[FunctionKey, dict[str, set[Fact]]] = {}

    def graph(
        self,
        graph: GraphProto,
        inputs: Sequence[Fact],
        outer: Facts,
        measured: Mapping[str, Fact] = {},
    ) -> list[Fact]:
        local = {tensor.name: from_tensor(tensor) for tensor in graph.initializer}
        for sparse in graph.sparse_initializer:
            local[sparse.values.name] = Fact(sparse.values.data_type, tuple(sparse.dims))
        for value, fact in zip(graph.input, _padded(inputs, len(graph.input)), strict=True):
            if fact != UNKNOWN or value.name not in local:
                fact = fact if fact != UNKNOWN else without_shape(from_type(value.type))
                local[value.name] = fact
        facts = ChainMap(local, outer) if outer else local
        declared = {value.name: value.type for value in (*graph.value_info, *graph.output)}
        computed = self.nodes(graph.node, facts, declared, measured)

        for value in (*graph.input, *graph.output):
            fact = computed.pop(value.name, facts.get(value.name, UNKNOWN))
            if fact.elem_type or fact.container:
                value.type.CopyFrom(to_type(fact.elem_type, fact.shape, fact.container))
        _write(graph, computed)
        return [facts.get(value.name, UNKNOWN) for value in graph.output]

    def finish(self) -> None:
        for key, facts in self.bodies.items():
            common = {
                name: reduce(either, seen)
                for name, seen in facts.items()
                if len({(fact.elem_type, fact.container) for fact in seen}) == 1
            }
            _write(self.functions[key], common)

    def nodes(
        self,
        nodes: Sequence[NodeProto],
        facts: Facts,
        declared: Mapping[str, TypeProto],
        measured: Mapping[str, Fact],
    ) -> dict[str, Fact]:
        computed = {}
        for node in _in_order(nodes):
            inputs = [facts.get(name, UNKNOWN) for name in node.input]
            try:
                outputs = self.node(node, inputs, facts)
            except (ValueError, TypeError, LookupError, ArithmeticError, AttributeError):
                outputs = []  # a malformed node, which ORT will name
            for at, name in enumerate(node.output):
                if not name:
                    continue
                fact = outputs[at] if at < len(outputs) else UNKNOWN
                if name in declared:
                    fact = self.declarations.reconcile(
                        fact, declared[name], bool(outputs or self.loops)
                    )
                if name in measured and measured[name][:2] != fact[:2]:
                    fact = measured[name]
                facts[name] = computed[name] = fact
        return computed

    def node(self, node: NodeProto, inputs: list[Fact], facts: Facts) -> list[Fact]:
        op, domain = node.op_type, node.domain
        if self.functions and call_key(node) in self.functions:
            return self.call(node, inputs)
        if op in ("If", "Loop", "Scan", "SequenceMap") and domain in ("", "ai.onnx"):
            run = {"If": self.branch, "Loop": self.loop, "Scan": self.scan}.get(op, self.each)
            return run(node, inputs, facts)
        inputs = without_idle_values(op, inputs)
        settings = [entry.SerializeToString() for entry in node.attribute]
        present = tuple(map(bool, (*node.input, *node.output)))
        key = (op, domain, self.opsets.get(""), present, *settings, *inputs)
        outputs = self.seen.get(key)
        if outputs is None:
            outputs = self.seen[key] = self.operator(node, inputs)
        return outputs

    def operator(self, node: NodeProto, inputs: list[Fact]) -> list[Fact]:
        op, domain = node.op_type, "" if node.domain == "ai.onnx" else node.domain
        if op == "Constant" and not domain and (tensor := constant_tensor(node)) is not None:
            return [from_tensor(tensor)]
        if schema := find_schema(op, domain, self.opsets.get(domain, 0)):
            outputs = infer_standard(schema, node, inputs, self.opsets)
            return with_values(node, inputs, outputs) if inputs and not domain else outputs
        if domain not in contrib.DOMAINS:
            return []
        if op not in contrib.STANDARD_TWINS:
            return contrib.infer_contrib(node, inputs)
        twin_op, shared, operands = contrib.STANDARD_TWINS[op]
        twin = helper.make_node(twin_op, node.input[:operands], node.output)
        twin.attribute.extend(entry for entry in node.attribute if entry.name in shared)
        schema = find_schema(twin_op, "", 21)
        return infer_standard(schema, twin, inputs[:operands], {"": 21}) if schema else []

    def call(self, node: NodeProto, inputs: list[Fact]) -> list[Fact]:
        function = self.functions[call_key(node)]
        settings = {entry.name: entry for entry in (*function.attribute_proto, *node.attribute)}
        # A copy, since its attributes and its subgraphs' shapes belong to this call alone.
        body = GraphProto(node=function.node)
        _bind(body.node, settings)
        facts = dict(zip(function.input, inputs, strict=False))
        passed = (formal for formal, name in zip(function.input, node.input, strict=False) if name)
        absent = set(function.input).difference(passed)
        for inner in body.node if absent else ():
            for at, name in enumerate(inner.input):
                if name in absent:
                    inner.input[at] = ""
        outer, self.opsets = self.opsets, self.opsets | _versions(function.opset_import)
        computed = self.nodes(body.node, facts, {}, {})
        self.opsets = outer
        earlier = self.bodies.setdefault(call_key(node), {})
        for name, fact in computed.items():
            earlier.setdefault(name, set()).add(fact)
        return [facts.get(name, UNKNOWN) for name in function.output]

    def branch(self, node: NodeProto, inputs: list[Fact], facts: Facts) -> list[Fact]:
        then = self.graph(attribute(node, "then_branch"), [], facts)
        otherwise = self.graph(attribute(node, "else_branch"), [], facts)
        if inputs[0].constant:
            return then if inputs[0].constant[0] else otherwise
        return [either(a, b) for a, b in zip(then, otherwise, strict=True)]

    def settle(
        self, body: GraphProto, before: list[Fact], carried: list[Fact], rest: list[Fact], at: Facts
    ) -> tuple[list[Fact], list[Fact]]:
        """What holds of the carried values in every iteration, and the body's outputs then."""
        self.loops += 1
        try:
            for attempt in range(4):
                last = attempt == 3 or self.loops > _MAX_SETTLING_LOOPS
                if last:
                    carried = [without_shape(fact) for fact in carried]
                outputs = self.graph(body, [*before, *carried, *rest], at)
                merged = [either(a, b) for a, b in zip(carried, outputs, strict=False)]
                if last or merged == carried:
                    break
                carried = merged
        finally:
            self.loops -= 1
        return carried, outputs[len(carried) :]

    def loop(self, node: NodeProto, inputs: list[Fact], facts: Facts) -> list[Fact]:
        body = attribute(node, "body")
        counter = Fact(TensorProto.INT64, from_type(body.input[0].type).shape)
        going = Fact(TensorProto.BOOL, from_type(body.input[1].type).shape)
        if not node.input[1] or inputs[1].constant == (True,):
            going = Fact(TensorProto.BOOL, going.shape or (), (True,))
        carried = [going, *(fact._replace(values=None) for fact in inputs[2:])]
        (going, *carried), scanned = self.settle(body, [counter], carried, [], facts)
        trips = inputs[0].constant if going.constant == (True,) else None
        count = max(trips[0], 0) if trips else None
        return carried + [_stacked(fact, 0, count) for fact in scanned]

    def scan(self, node: NodeProto, inputs: list[Fact], facts: Facts) -> list[Fact]:
        body, count = attribute(node, "body"), attribute(node, "num_scan_inputs")
        if self.opsets[""] < 9:
            return [without_shape(fact) for fact in self.graph(body, [], facts)]
        axes = attribute(node, "scan_input_axes") or [0] * count
        slices = [_sliced(fact, axis) for fact, axis in zip(inputs[-count:], axes, strict=True)]
        carried = [fact._replace(values=None) for fact in inputs[:-count]]
        carried, scanned = self.settle(body, [], carried, slices, facts)
        length = inputs[-count].size(axes[0])
        axes = attribute(node, "scan_output_axes") or [0] * len(scanned)
        return carried + [_stacked(f, axis, length) for f, axis in zip(scanned, axes, strict=True)]

    def each(self, node: NodeProto, inputs: list[Fact], facts: Facts) -> list[Fact]:
        elements = [
            from_type(TypeProto.FromString(fact.container).sequence_type.elem_type)
            if fact.container
            else fact
            for fact in inputs
        ]
        results = self.graph(attribute(node, "body"), elements, facts)
        types = (to_type(fact.elem_type, fact.shape, fact.container) for fact in results)
        return [from_type(helper.make_sequence_type_proto(element)) for element in types]


def _versions(imports: Iterable[OperatorSetIdProto]) -> dict[str, int]:
    return {"" if entry.domain == "ai.onnx" else entry.domain: entry.version for entry in imports}


def _padded(facts: Sequence[Fact], count: int) -> list[Fact]:
    return [*facts, *[UNKNOWN] * count][:count]


def _bind(nodes: Iterable[NodeProto], settings: Mapping[str, AttributeProto]) -> None:
    """Replace references to the function's attributes with the call's values."""
    for node in nodes:
        for entry in list(node.attribute):
            if entry.ref_attr_name in settings:
                name = entry.name
                entry.CopyFrom(settings[entry.ref_attr_name])
                entry.name = name
            elif entry.ref_attr_name:
                node.attribute.remove(entry)
            elif entry.type == AttributeProto.GRAPH:
                _bind(entry.g.node, settings)


def _in_order(nodes: Sequence[NodeProto]) -> list[NodeProto]:
    """Producers first. ONNX demands that of a file, but ORT takes them in any order."""
    listed = list(nodes)
    makers = {name: at for at, node in enumerate(listed) for name in node.output if name}
    ordered, entered = [], set()
    for start in range(len(listed)):
        stack = [(start, False)]
        while stack:
            at, ready = stack.pop()
            if ready:
                ordered.append(listed[at])
            elif at not in entered:
                entered.add(at)
                stack.append((at, True))
                stack += [(makers[n], False) for n in listed[at].input if makers.get(n, 0) > start]
    return ordered


def _write(owner: GraphProto | FunctionProto, facts: Mapping[str, Fact]) -> None:
    del owner.value_info[:]
    for name, fact in facts.items():
        if fact.elem_type or fact.container:
            owner.value_info.add(
                name=name, type=to_type(fact.elem_type, fact.shape, fact.container)
            )


def _sliced(fact: Fact, axis: int) -> Fact:
    if fact.shape is None:
        return Fact(fact.elem_type)
    shape = list(fact.shape)
    del shape[axis]
    return Fact(fact.elem_type, tuple(shape))


def _stacked(fact: Fact, axis: int, count: int | None) -> Fact:
    if fact.shape is None:
        return Fact(fact.elem_type)
    axis %= len(fact.shape) + 1
    return Fact(fact.elem_type, (*fact.shape[:axis], count, *fact.shape[axis:]))
