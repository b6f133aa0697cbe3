"""--initializer changes what runs. NonZero turns a weight's values into a measured shape."""

import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from support import other_python, parse_model, run_cli

import placement

# ORT folds Neg(w) at load, and fuses the Mul into the Conv's weights.
FOLDED = """g (float[32, 32] x) => (int64[2, ?] y) {
    negated = Neg(w)  product = Mul(x, negated)  y = NonZero(product) }"""
FUSED = """g (float[1, 32, 1, 1] x) => (int64[4, ?] y) <float[1] two = {2}> {
    c = Conv(x, w)  scaled = Mul(c, two)  y = NonZero(scaled) }"""


def save(folder, text, shape, external):
    model = parse_model(text)
    model.graph.initializer.append(numpy_helper.from_array(np.ones(shape, np.float32), "w"))
    onnx.save(model, folder / "m.onnx", save_as_external_data=external, location="m.data")
    return folder / "m.onnx"


def five_ones(folder, shape, name):
    weight = np.zeros(shape, np.float32)
    weight[:5, 0] = 1
    np.save(folder / name, weight) if name.endswith(".npy") else weight.tofile(folder / name)
    return folder / name


def output_shape(model, weights, **settings):
    record = placement.inspect(
        model, "cpu", values={"x": 1}, initializers=weights, warmup=0, iterations=1, **settings
    )
    (tensor,) = (tensor for tensor in record.tensors if tensor.name == "y")
    assert tensor.measured
    return tensor.shape


@pytest.mark.parametrize(
    ("text", "shape", "external", "name"),
    [
        (FOLDED, (32, 32), False, "w.npy"),
        (FOLDED, (32, 32), True, "w.raw"),
        (FUSED, (32, 32, 1, 1), False, "w.raw"),
        (FUSED, (32, 32, 1, 1), True, "w.npy"),
    ],
    ids=["folded-inline", "folded-external", "fused-inline", "fused-external"],
)
def test_the_new_weight_is_what_runs(tmp_path, text, shape, external, name):
    model = save(tmp_path, text, shape, external)
    assert output_shape(model, {"w": five_ones(tmp_path, shape, name)}) == [len(shape), 5]


@pytest.mark.parametrize("external", [False, True])
def test_on_the_oldest_release_and_without_the_file_that_it_replaces(tmp_path, external):
    model = save(tmp_path, FOLDED, (32, 32), external)
    (tmp_path / "m.data").unlink(missing_ok=True)
    weights = {"w": five_ones(tmp_path, (32, 32), "w.npy")}
    assert output_shape(model, weights, python=other_python("ort-1.20")) == [2, 5]


def test_a_small_weight_beside_external_ones_changes_shapes_in_a_run_and_a_plan(tmp_path):
    text = """g (float[32, 32] x) => (float[?, ?] y) <int64[2] to = {16, 64}> {
        product = Mul(x, w)  y = Reshape(product, to) }"""
    model = save(tmp_path, text, (32, 32), external=True)
    np.save(tmp_path / "to.npy", np.array([8, 128]))
    weights = {"to": tmp_path / "to.npy"}
    assert output_shape(model, weights) == [8, 128]
    plan = placement.plan(model, "trt,cuda", initializers=weights)
    assert [tensor.shape for tensor in plan.tensors if tensor.name == "y"] == [[8, 128]]
    assert {node.fate for node in plan.nodes} == {"compiled"}


def test_another_weight_in_the_absent_file_is_still_missed(tmp_path):
    model = parse_model("g (float[32, 32] x) => (float[32, 32] y) { y = Sum(x, v, w) }")
    for name in "vw":
        model.graph.initializer.append(numpy_helper.from_array(np.ones((32, 32), "f"), name))
    onnx.save(model, tmp_path / "m.onnx", save_as_external_data=True, location="m.data")
    (tmp_path / "m.data").unlink()
    five_ones(tmp_path, (32, 32), "w.npy")
    result = run_cli("report", "m.onnx", "--initializer", "w=w.npy", cwd=tmp_path)
    assert result.returncode == 2
    assert "'m.data', which does not exist" in result.stderr
