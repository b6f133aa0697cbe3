"""Both branches of an If have the same kernels, so the profile alone can't say which ran."""

import numpy as np
import pytest
from records import QUICK, assert_fully_traced
from support import parse_model

import placement

TWINS = """g (float[2] x) => (float[2] y) <float zero = {0}, float two = {2}, float ten = {10}> {
    total = ReduceSum<keepdims=0>(x)  c = Greater(total, zero)
    y = If(c) <then_branch = t () => (float[2] p) { q = Sin(x)  p = Mul(q, two) },
               else_branch = e () => (float[2] r) { s = Sin(x)  r = Mul(s, ten) }> }"""
ALTERNATING = """g (float[2] x) => (float[2] y) <int64 n = {2}, int64 one = {1}> {
    y = Loop(n, , x) <body = b (int64 i, bool go, float[2] v) => (bool on, float[2] w) {
        on = Identity(go)  c = Less(i, one)
        w = If(c) <then_branch = t () => (float[2] p) { p = Sin(v) },
                   else_branch = e () => (float[2] r) { r = Sin(x) }> }> }"""


@pytest.mark.parametrize(("sign", "taken"), [(1, "then_branch"), (-1, "else_branch")])
def test_the_branch_that_the_inputs_take_has_the_times(sign, taken):
    inputs = {"x": np.full(2, sign, np.float32)}
    record = placement.inspect(parse_model(TWINS), "cpu", inputs, **QUICK)
    assert_fully_traced(record)
    calls = {kernel.id: kernel.calls for kernel in record.kernels}
    inside = [entry for entry in record.nodes if entry.graph]
    assert len(inside) == 4
    for entry in inside:
        assert calls[entry.kernels[0]] == (3 if entry.graph.endswith(taken) else 0)


def test_twins_that_both_ran_get_no_time_since_their_events_are_the_same():
    record = placement.inspect(parse_model(ALTERNATING), "cpu", **QUICK)
    assert [kernel.calls for kernel in record.kernels if kernel.op == "Sin"] == [None, None]
    assert any("could be tied to 2 kernels" in note for note in record.notes)
