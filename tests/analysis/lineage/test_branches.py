"""Both branches of an If have the same kernels, so the profile alone can't say which ran."""

import numpy as np
import pytest
from records import QUICK, assert_fully_traced
from support import parse_model, run_cli, save_model

import placement

TWINS = """g (float[2] x) => (float[2] y) <float zero = {0}, float two = {2}, float ten = {10}> {
    total = ReduceSum<keepdims=0>(x)  c = Greater(total, zero)
    y = If(c) <then_branch = t () => (float[2] p) { q = Sin(x)  p = Mul(q, two) },
               else_branch = e () => (float[2] r) { s = Sin(x)  r = Mul(s, ten) }> }"""
# The first `n` of five turns take the then-branch. Only its matrices are large.
ALTERNATING = """g (float[256,256] x, float[2,2] z, int64 n) => (float y)
    <int64 five = {5}, float zero = {0}> {
    y = Loop(five, , zero) <body = b (int64 i, bool go, float v) => (bool on, float w) {
        on = Identity(go)  c = Less(i, n)
        w = If(c) <
          then_branch = t () => (float p) { q = MatMul(x, x)  p = ReduceSum<keepdims=0>(q) },
          else_branch = e () => (float r) { s = MatMul(z, z)  r = ReduceSum<keepdims=0>(s) }>
    }> }"""
# Of seven turns, 0 to 2 go to the first inner If and 3 to 6 to the second.
NESTED = """g (float[2] x) => (float[2] y)
    <int64 seven = {7}, int64 one = {1}, int64 three = {3}, int64 six = {6}> {
    y = Loop(seven, , x) <body = b (int64 i, bool go, float[2] v) => (bool on, float[2] w) {
        on = Identity(go)  c = Less(i, three)
        w = If(c) <
          then_branch = t () => (float[2] p) { d = Less(i, one)
            p = If(d) <then_branch = tt () => (float[2] p1) { p1 = Sin(v) },
                       else_branch = te () => (float[2] p2) { p2 = Sin(x) }> },
          else_branch = e () => (float[2] r) { f = Less(i, six)
            r = If(f) <then_branch = et () => (float[2] r1) { r1 = Sin(v) },
                       else_branch = ee () => (float[2] r2) { r2 = Sin(x) }> }> }> }"""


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


def kernels_by_output(record):
    names = {tensor.id: tensor.name for tensor in record.tensors}
    return {names[kernel.outputs[0]]: kernel for kernel in record.kernels}


@pytest.mark.parametrize("turns", [0, 1, 3, 5])
def test_twins_that_take_turns_in_a_loop_get_their_own_calls_and_times(turns):
    record = placement.inspect(parse_model(ALTERNATING), "cpu", values={"n": turns}, **QUICK)
    assert_fully_traced(record)
    kernels = kernels_by_output(record)
    assert [kernels[name].calls_per_run for name in "qpsr"] == [turns] * 2 + [5 - turns] * 2
    # The profile's own shapes show that each has the events of its own branch.
    seen = {t.name: t.shape for t in record.tensors if t.measured and t.name in ("q", "s")}
    expected = {"q": [256, 256]} if turns else {}
    assert seen == expected | ({"s": [2, 2]} if turns < 5 else {})


def test_twins_inside_twins():
    record = placement.inspect(parse_model(NESTED), "cpu", **QUICK)
    assert_fully_traced(record)
    calls = {name: kernel.calls_per_run for name, kernel in kernels_by_output(record).items()}
    assert [calls[name] for name in ("d", "p1", "p2", "f", "r1", "r2")] == [3, 1, 2, 4, 3, 1]


def test_an_import_has_no_inputs_to_tell_twins_by(tmp_path):
    model = save_model(tmp_path, TWINS)
    placement.inspect(model, "cpu", save_evidence=tmp_path, **QUICK)
    run_cli("import", model, "--profile", "profile.json", "--json", "r.json", cwd=tmp_path)
    record = placement.load(tmp_path / "r.json")
    assert [(k.calls, k.nodes) for k in record.kernels if k.op == "Sin"] == [(3, [])]
    assert {entry.fate for entry in record.nodes if entry.graph} == {"unknown"}
    assert any("2 unnamed kernels that could each be" in note for note in record.notes)
