"""Edits a copy of a model: finds nodes, knows their shapes, and replaces them.

It works on the protobuf, since whatever a remedy doesn't touch must come out as it went in.
onnx-ir 1.2 drops sparse initializers and can't read a map type, such as ZipMap's. onnxscript 0.7's
rewriter, built on it, also names unnamed nodes, which can change a partition, and writes
replacements that the model's opset lacks.
"""

import importlib
from collections import ChainMap, Counter
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from onnx import GraphProto, ModelProto, NodeProto, TensorProto, helper, inliner

from placement.common.text import plural
from placement.model.protos import (
    Array,
    all_graphs,
    all_nodes,
    constant_tensor,
    numpy_type,
    subgraphs,
)
from placement.model.shapes import infer_shapes
from placement.model.shapes.tensor_info import UNKNOWN, TensorInfo, from_type
from placement.remedies.cleanup import count_reads, remove_unused
from placement.remedies.weights import Weights

STANDARD = ("", "ai.onnx")


class Refusal(Exception):
    """The remedy does not hold here. The message says why."""


@dataclass(frozen=True)
class Target:
    op: str = ""
    outputs: frozenset[str] = frozenset()  # the first output of each node to rewrite
    in_functions: bool = False  # are some of them in local functions?
    choice: Any = None  # one of the remedy's choices


@dataclass(eq=False)
class Scope:
    """A graph or a body, with all that it can see."""

    graph: GraphProto
    infos: ChainMap[str, TensorInfo]
    constants: ChainMap[str, TensorProto | None]
    producers: ChainMap[str, "ScopedNode | None"]
    sites: list["ScopedNode"] = field(default_factory=list)

    def info(self, name: str) -> TensorInfo:
        """The type and shape, as far as they hold for every input."""
        return self.infos.get(name, UNKNOWN)

    def dtype(self, name: str) -> np.dtype[Any]:
        dtype = numpy_type(self.info(name).elem_type)
        if dtype is None:
            raise Refusal(f"the type of {name!r} can't be inferred")
        return dtype

    def rank(self, name: str) -> int:
        shape = self.info(name).shape
        if shape is None:
            raise Refusal(f"the rank of {name!r} can't be inferred")
        return len(shape)


@dataclass(eq=False)
class ScopedNode:
    node: NodeProto
    scope: Scope
    replacement: list[NodeProto] | None = None

    def input(self, position: int) -> str:
        """Empty if it is left out."""
        return self.node.input[position] if position < len(self.node.input) else ""


class ModelEditor:
    def __init__(self, model: ModelProto, weights: Weights, replaced: Collection[str] = ()) -> None:
        """`replaced` names initializers that get other values at run time."""
        self.model = ModelProto()
        self.model.CopyFrom(model)
        self.weights, self.replaced = weights, replaced
        self.remarks: list[str] = []  # what else was changed, or left as it was
        self._scopes: list[Scope] = []  # a body before its owner
        self._read_before = count_reads(self.model.graph)

    @property
    def opset(self) -> int:
        return next((o.version for o in self.model.opset_import if o.domain in STANDARD), 0)

    def inline_functions(self) -> None:
        """Before `sites`. One body serves calls of other types, so it can't be edited in place."""
        if not self.model.functions:
            return
        try:
            self.model = inliner.inline_local_functions(self.model)
        except (RuntimeError, ValueError) as error:
            raise Refusal(f"its local functions can't be inlined: {error}") from error
        if self.model.functions:
            name = self.model.functions[0].name
            raise Refusal(f"local function {name} has another opset than the model")
        self.remarks.append("local functions were inlined")

    @cached_property
    def sites(self) -> list[ScopedNode]:
        """Every node outside local functions, those in If, Loop and Scan bodies too."""
        outside = Scope(GraphProto(), ChainMap(), ChainMap(), ChainMap())
        self._enter(self.model.graph, infer_shapes(self.model, {}).graph, outside)
        return [site for scope in self._scopes for site in scope.sites]

    def _enter(self, graph: GraphProto, inferred: GraphProto, outer: Scope) -> None:
        values = (*inferred.input, *inferred.value_info, *inferred.output)
        infos = {value.name: from_type(value.type) for value in values}
        infos |= {t.name: TensorInfo(t.data_type, tuple(t.dims)) for t in graph.initializer}
        inputs = dict.fromkeys(info.name for info in graph.input)
        constants: dict[str, TensorProto | None] = {**inputs}
        # From IR 4, an initializer that is also an input is only a default.
        fed = {*self.replaced, *(inputs if self.model.ir_version >= 4 else ())}
        constants |= {t.name: t for t in graph.initializer if t.name not in fed}
        scope = Scope(
            graph,
            outer.infos.new_child(infos),
            outer.constants.new_child(constants),
            outer.producers.new_child({**inputs}),
        )
        for node in graph.node:
            scope.sites.append(ScopedNode(node, scope))
            scope.producers.update(dict.fromkeys(filter(None, node.output), scope.sites[-1]))
            if node.op_type == "Constant" and node.domain in STANDARD:
                constants[node.output[0]] = constant_tensor(node)
        for node, inferred_node in zip(graph.node, inferred.node, strict=True):
            for body, inferred_body in zip(subgraphs(node), subgraphs(inferred_node), strict=True):
                self._enter(body, inferred_body, scope)
        self._scopes.append(scope)

    def constant(self, scope: Scope, name: str) -> Array | None:
        tensor = scope.constants.get(name)
        return None if tensor is None else self.weights.read(tensor)

    def apply(self, remedy: str, target: Target) -> str:
        """Returns what it did."""
        module = importlib.import_module(f"placement.remedies.{remedy}")
        if hasattr(module, "apply"):
            return str(module.apply(self, target))
        count = self.rewrite_each(self.targets(target), module.rewrite)
        return str(module.DONE.format(nodes=plural(count, f"{target.op} node")))

    def targets(self, target: Target) -> list[ScopedNode]:
        others: set[str] = set()
        if target.in_functions:
            others = {
                n.output[0] for n in all_nodes(self.model.graph.node) if n.op_type == target.op
            }
            self.inline_functions()
        return [
            site
            for site in self.sites
            if site.node.op_type == target.op and site.node.domain in STANDARD
            if (output := site.node.output[0]) in target.outputs
            or (target.in_functions and output not in others)
        ]

    def rewrite_each(
        self, sites: Sequence[ScopedNode], rewrite: Callable[["Replacement"], None]
    ) -> int:
        """How many were rewritten. It is a refusal only if none was."""
        reasons: Counter[str] = Counter()
        for site in sites:
            try:
                builder = Replacement(self, site)
                rewrite(builder)
                builder.commit()
            except Refusal as refusal:
                reasons[str(refusal)] += 1
        if reasons.total() == len(sites):
            raise Refusal(next(iter(reasons), "its nodes are not in the file as ORT sees them"))
        if reasons:
            self.remarks.append(f"{reasons.total()} left, since {reasons.most_common(1)[0][0]}")
        return len(sites) - reasons.total()

    @cached_property
    def _names(self) -> set[str]:
        names: set[str] = set()
        for graph in all_graphs(self.model.graph):
            names.update(name for node in graph.node for name in (node.name, *node.output))
            names.update(value.name for value in graph.input)
            names.update(value.name for value in graph.initializer)
        return names

    def new_name(self, stem: str) -> str:
        name, number = stem, 0
        while name in self._names:
            number += 1
            name = f"{stem}_{number}"
        self._names.add(name)
        return name

    def finish(self) -> ModelProto:
        for scope in self._scopes:
            if any(site.replacement is not None for site in scope.sites):
                nodes = [
                    node
                    for site in scope.sites
                    for node in ([site.node] if site.replacement is None else site.replacement)
                ]
                del scope.graph.node[:]
                scope.graph.node.extend(nodes)
        remove_unused(self.model, self._read_before)
        return self.model


class Replacement:
    """Collects the nodes that take one node's place. The last must write its outputs."""

    def __init__(self, editor: ModelEditor, site: ScopedNode) -> None:
        self.editor, self.site, self.node, self.scope = editor, site, site.node, site.scope
        self.nodes: list[NodeProto] = []
        self._initializers: list[TensorProto] = []
        self._stem = site.node.name or next(filter(None, site.node.output), "node")

    def op(self, op: str, *inputs: str, to_outputs: Iterable[str] = (), **attributes: Any) -> str:
        name = self.editor.new_name(f"{self._stem}/{op}")
        outputs = list(to_outputs) or [self.editor.new_name(f"{name}_output")]
        self.nodes.append(helper.make_node(op, inputs, outputs, name, **attributes))
        return outputs[0]

    def last(self, op: str, *inputs: str, **attributes: Any) -> None:
        self.op(op, *inputs, to_outputs=self.node.output, **attributes)

    def like(self, original: NodeProto, op: str, *inputs: str, **changes: Any) -> str:
        """With the original's name and attributes. A change to None leaves one out."""
        output = self.op(op, *inputs, **changes)
        node = self.nodes[-1]
        node.name = original.name or node.name
        node.attribute.extend(a for a in original.attribute if a.name not in changes)
        node.doc_string = original.doc_string
        node.metadata_props.extend(original.metadata_props)
        return output

    def end_here(self) -> None:
        """Let the latest node write the outputs."""
        self.nodes[-1].output[:] = self.node.output

    def constant(self, value: Any, dtype: Any = np.int64, name: str = "") -> str:
        name = self.editor.new_name(name or f"{self._stem}/constant")
        tensor = self.editor.weights.add(np.asarray(value, dtype), name)
        # Before IR 4 an initializer has to be an input too.
        if self.editor.model.ir_version < 4:
            self.nodes.append(helper.make_node("Constant", [], [name], value=tensor))
        else:
            self._initializers.append(tensor)
        return name

    def with_axes(self, op: str, value: str, axes: list[int]) -> str:
        """Squeeze or Unsqueeze, as this opset writes it."""
        if self.editor.opset < 13:
            return self.op(op, value, axes=axes)
        return self.op(op, value, self.constant(axes))

    def positions(self, value: str, axis: int, dtype: Any) -> str:
        """0, 1, 2... along one axis of `value`, shaped to broadcast against it."""
        trailing = -axis - 1 if axis < 0 else self.scope.rank(value) - axis - 1
        length = self.op("Gather", self.op("Shape", value), self.constant(axis))
        counted = self.op("Range", self.constant(0), length, self.constant(1))
        if dtype != np.int64:
            counted = self.op("Cast", counted, to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))
        if not trailing:
            return counted
        return self.with_axes("Unsqueeze", counted, list(range(1, trailing + 1)))

    def need_opset(self, least: int) -> None:
        if self.editor.opset < least:
            raise Refusal(f"it needs opset {least} or later, and the model has {self.editor.opset}")

    def commit(self) -> None:
        self.site.replacement = self.nodes
        self.scope.graph.initializer.extend(self._initializers)
