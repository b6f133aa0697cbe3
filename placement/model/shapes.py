"""The types and shapes of a model's tensors at given input shapes, without running it.

onnx's own pass loses the small tensors that exporters compute shapes in, stops at ORT's
operators and believes stale value_info. So the graph is walked here, and onnx is asked about
one node at a time. A size that can't be known is left open, never guessed.
"""

from collections.abc import Mapping, Sequence

from onnx import ModelProto, TensorProto

from placement.model.inference.declared import Declarations
from placement.model.inference.facts import UNKNOWN, Fact, from_type
from placement.model.inference.walk import Walk


def infer_shapes(
    model: ModelProto,
    input_shapes: Mapping[str, Sequence[int]],
    known: Mapping[str, tuple[str, Sequence[int]]] = {},
) -> ModelProto:
    """A copy with its value_info written anew. `known` has main-graph tensors seen in a run."""
    copy = ModelProto()
    copy.CopyFrom(model)
    graph = copy.graph
    elem_types = {name.lower(): number for name, number in TensorProto.DataType.items()}
    measured = {
        name: Fact(elem_types[dtype], tuple(shape))
        for name, (dtype, shape) in known.items()
        if dtype in elem_types
    }
    defaults = {tensor.name for tensor in graph.initializer}
    inputs = []
    for value in graph.input:
        fact = from_type(value.type)
        if value.name in input_shapes and not fact.container:
            fact = Fact(fact.elem_type, tuple(input_shapes[value.name]))
        elif value.name in defaults:
            fact = UNKNOWN  # not fed, so its initializer speaks for it
        elif not fact.container:
            fact = measured.get(value.name, fact)
        inputs.append(fact)
    walk = Walk(copy, Declarations(graph, input_shapes))
    walk.graph(graph, inputs, {}, measured)
    walk.finish()
    return copy
