"""Each file adds detail, and what the evidence does not settle stays unknown."""

import os

import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from support import parse_model, save_model

import placement
from placement.common.errors import PlacementError
from placement.providers.nvidia import standins

CONV = """g (float[1, 1, 8, 8] x) => (float[1, 1, 8, 8] y)
    <float[1, 1, 1, 1] w = {2}, float one = {1}> {
    [conv] c = Conv(x, w)  [two] two = Add(one, one)  [scale] m = Mul(c, two)
    [id] i = Identity(m)  [sin] y = Sin(i) }"""
SPLIT = """g (float[3, 4, 4] x) => (float[3] y) {
    [sin] a = Sin(x)  [erf] b = Erf(a)  [cos] c = Cos(b)  [det] y = Det(c) }"""


def fates(record):
    return {node.name: node.fate for node in record.nodes}


def notes(record):
    return " ".join(record.notes)


def test_each_file_alone(tmp_path, application, imported):
    model = save_model(tmp_path, CONV)
    log = application("session('model.onnx', profile='p.json', level='ORT_ENABLE_BASIC')")
    record = imported(profile=tmp_path / "p.json", warmup=2)
    assert (record.model, record.nodes) == (None, [])
    assert [(k.name, k.calls) for k in record.kernels] == [("conv", 4), ("sin", 4)]
    assert [run.warmup for run in record.runs] == [True, True, False, False]
    assert "no log" in notes(record) and "no model" in notes(record)
    assert record.environment.ort_version is record.environment.platform is None

    record = imported(log=log)
    assert record.verdict.startswith("The log places everything on CPU, as 2 kernels")
    assert "no profile" in notes(record)

    expected = {"conv": "fused", "two": "folded", "scale": "fused", "id": "removed"}
    assert fates(imported(model, log=log)) == expected | {"sin": "kernel"}


def test_a_profile_made_without_optimisation_is_not_overruled(tmp_path, application, imported):
    model = save_model(tmp_path, CONV)
    application("session('model.onnx', profile='p.json', level='ORT_DISABLE_ALL')")
    record = imported(model, profile=tmp_path / "p.json")
    assert set(fates(record).values()) == {"kernel"}
    assert [len(kernel.nodes) for kernel in record.kernels] == [1] * 5


def test_names_alone_call_nothing_folded_or_removed(tmp_path, application, imported):
    model = parse_model(CONV)
    model.graph.initializer[0].CopyFrom(numpy_helper.from_array(np.ones((1,) * 4, "f"), "w"))
    path = tmp_path / "model.onnx"
    onnx.save(model, path, save_as_external_data=True, location="weights", size_threshold=0)
    application("session('model.onnx', profile='p.json', level='ORT_ENABLE_BASIC')")
    asked = imported(path, profile=tmp_path / "p.json", names_only=True)
    (tmp_path / "weights").unlink()
    forced = imported(path, profile=tmp_path / "p.json")
    unknown = dict.fromkeys(["two", "scale", "id"], "unknown")
    assert fates(asked) == fates(forced) == {"conv": "kernel", "sin": "kernel"} | unknown
    assert "name alone" in notes(forced) and "weights" in notes(forced)


def test_a_name_like_that_of_an_unnamed_node(tmp_path, application, imported):
    text = "g (float[4] x) => (float[4] y) { [Sin_0] a = Sin(x)  y = Sin(a) }"
    model = save_model(tmp_path, text)
    application("session('model.onnx', profile='p.json')")
    record = imported(model, profile=tmp_path / "p.json")
    assert [(k.name, k.calls, len(k.nodes)) for k in record.kernels] == [
        ("Sin_0", 4, 1),
        ("", 4, 1),
    ]


def test_tensorrt_that_refused_more_than_is_predicted(tmp_path, application, imported):
    model = save_model(tmp_path, SPLIT.replace("[det] y = Det(c)", "[y] y = ReduceSum(c)"))
    excluding = "('TensorrtExecutionProvider', {'trt_op_types_to_exclude': 'Erf'})"
    code = f"session('model.onnx', [{excluding}, 'CUDAExecutionProvider'], profile='p.json')"
    log = application(code, os.environ | standins.prepare().env)
    record = imported(model, log=log, profile=tmp_path / "p.json")
    names = {node.id: node.name for node in record.nodes}
    assert [[names[node] for node in kernel.nodes] for kernel in record.kernels] == [
        ["sin"],
        ["erf"],
        ["cos", "y"],
    ]
    # No copy and no remark shows which of the two was asked first.
    assert "order shown is an assumption" in notes(record)
    assert {provider.offered for provider in record.providers} == {None}

    record = imported(model, log=log)
    assert [(n.fate, len(n.kernels)) for n in record.nodes if n.name != "erf"] == [
        ("compiled", 0)
    ] * 3
    assert "which engine holds 3" in notes(record)


def test_cuda_without_a_compiler(tmp_path, imported, monkeypatch):
    model = save_model(tmp_path, SPLIT)
    placement.plan(model, "cuda", save_evidence=tmp_path)
    monkeypatch.setenv("PLACEMENT_CACHE", str(tmp_path / "empty"))
    monkeypatch.setenv("PATH", "")
    monkeypatch.delenv("CC", raising=False)
    record = imported(model, log=tmp_path / "ort.log")
    assert [node.provider[:3] for node in record.nodes] == ["CUD", "CUD", "CUD", "CPU"]
    assert [(b.name, b.direction) for b in record.boundaries] == [("c", "to_host")]


@pytest.mark.parametrize(
    ("change", "sign"),
    [
        (("[erf] b = Erf", "[tan] b = Tan"), "Erf 'erf'"),
        (("[3", "[5"), "is [5, 4, 4] in the model"),
    ],
)
def test_a_model_that_differs(tmp_path, application, imported, change, sign):
    save_model(tmp_path, SPLIT)
    application("session('model.onnx', profile='p.json')")
    edited = save_model(tmp_path, SPLIT.replace(*change), "edited.onnx")
    finding = imported(edited, profile=tmp_path / "p.json").findings[0]
    assert finding.kind == "model_mismatch" and sign in finding.message
    with pytest.raises(PlacementError, match="does not match the capture: 3 of 4 kernels"):
        imported(save_model(tmp_path, CONV, "other.onnx"), profile=tmp_path / "p.json")
