"""Real models run with no flags, and every node is traced."""

from pathlib import Path

import onnx
import pytest
from records import CPU, OPENVINO, WEBGPU, assert_fully_traced, copies, kernel_counts, members
from support import other_python, real_model, use_software_webgpu

import placement

ONCE = {"warmup": 0, "iterations": 1}
NODES = {"minilm": 637, "minilm_q": 772, "kokoro": 2463, "kokoro_q": 3613, "piper": 6423}
LIGHT = sorted((Path(onnx.__file__).parent / "backend/test/data/light").glob("*.onnx"))


@pytest.mark.parametrize("name", NODES)
def test_on_cpu(name):
    record = placement.inspect(real_model(name), "cpu", **ONCE)
    assert_fully_traced(record)
    assert len(record.nodes) == NODES[name]
    if name == "minilm":
        assert kernel_counts(record) == {CPU: 183}
        norms = [members(record, k) for k in record.kernels if k.op == "LayerNormalization"]
        spelt = ["ReduceMean", "Sub", "Pow", "ReduceMean", "Add", "Sqrt", "Div", "Mul", "Add"]
        assert [[node.op for node in nodes] for nodes in norms] == [spelt] * 13
        assert all(len({node.name.rpartition("/")[0] for node in nodes}) == 1 for nodes in norms)


def test_onnx_has_nine_light_models():
    assert len(LIGHT) == 9


@pytest.mark.parametrize("path", LIGHT, ids=lambda path: path.stem)
def test_light_networks(path):
    assert_fully_traced(placement.inspect(path, "cpu", **ONCE))


@pytest.mark.parametrize(("name", "claimed"), [("minilm", 323), ("minilm_q", 458)])
def test_on_openvino(name, claimed):
    providers = [("openvino", {"device_type": "CPU"})]
    record = placement.inspect(real_model(name), providers, python=other_python("openvino"), **ONCE)
    assert_fully_traced(record)
    assert [(k.provider, len(k.nodes)) for k in record.kernels] == [(OPENVINO, claimed)]


@pytest.mark.parametrize("name", ["minilm", "minilm_q"])
def test_on_webgpu(name, monkeypatch):
    use_software_webgpu(monkeypatch)
    record = placement.inspect(real_model(name), "webgpu", dims={"sequence_length": 4}, **ONCE)
    assert_fully_traced(record)
    assert set(kernel_counts(record)) == {WEBGPU, CPU}
    assert all(boundary.bytes for boundary in copies(record))
    integer = {node.provider for node in record.nodes if node.op == "MatMulInteger"}
    assert integer == ({CPU} if name == "minilm_q" else set())
