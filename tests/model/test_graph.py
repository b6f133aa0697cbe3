"""A graph that holds copies of its model's parts is the same graph."""

import pytest
from support import parse_model

from placement.model.graph import scalar_of
from placement.model.graph_builder import build_graph

MODEL = """<ir_version: 10, opset_import: ["" : 17, "local" : 1]>
g (float[2] x, bool c) => (float[2] y) <float two = {2}> {
    a = local.leak<slope=0.25>(x)
    y = If(c) <then_branch = t () => (float[2] p) <float ten = {10}> { p = Mul(a, ten) },
               else_branch = e () => (float[2] q) { b = Elu<alpha=0.5>(a)  q = Mul(b, two) }> }
<domain: "local", opset_import: ["" : 17]>
leak <slope> (v) => (w) { w = LeakyRelu<alpha: float = @slope>(v) }"""


@pytest.mark.parametrize("detach", [False, True])
def test_a_detached_graph_holds_no_part_of_its_model(detach):
    model = parse_model(MODEL)
    model.functions[0].node[0].doc_string = "as written"
    graph = build_graph(model, detach=detach)
    then_branch, else_branch = (entry.g for entry in model.graph.node[1].attribute)
    for tensor in (model.graph.initializer[0], then_branch.initializer[0]):
        tensor.float_data[0] = -1
    for node in (model.graph.node[0], else_branch.node[0]):
        node.attribute[0].f = -1
    model.functions[0].node[0].doc_string = "changed"

    alphas = [node.attributes["alpha"].f for node in graph.nodes if "alpha" in node.attributes]
    constants = [scalar_of(value) for value in graph.values if value.data]
    assert alphas + constants == ([0.25, 0.5, 2, 10] if detach else [-1] * 4)
    assert graph.nodes[1].proto.doc_string == ("as written" if detach else "changed")
