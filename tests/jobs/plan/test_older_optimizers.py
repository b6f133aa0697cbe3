"""A plan for an older release leaves out the optimisations that only the installed one makes."""

import pytest
from support import other_python, parse_model

import placement

RESHAPE = """g (float[N,4] x) => (float[N,4] y) <int64[1] first = {0}, int64[1] four = {4}> {
    s = Shape(x)  n = Gather(s, first)  to = Concat<axis=0>(n, four)  y = Reshape(x, to) }"""


@pytest.mark.parametrize(("opset", "placed"), [(18, 1), (19, 4)])
def test_a_computed_shape_is_folded_only_at_the_opsets_that_the_release_knows(opset, placed):
    model = parse_model(RESHAPE, opset=opset)
    real = placement.plan(model, "cuda", python=other_python("gpu-1.23"))
    predicted = placement.plan(model, "cuda", ort="1.23")
    assert [n.provider for n in predicted.nodes] == [n.provider for n in real.nodes]
    assert sum(bool(node.provider) for node in predicted.nodes) == placed
