"""Where ORT's TensorRT provider does not start, the plan says whose fault it is, and fix mends."""

import numpy as np
import onnx
import pytest
from records import TENSORRT
from support import other_python, parse_model, run_cli

import placement

# As in a merged decoder, an If is all that reads the inputs.
BRANCHES = """y = If(c) <then_branch = one () => (float[N,2] a) { a = Add(x, fixed) },
                         else_branch = two () => (float[N,2] b) { b = Neg(x) }>"""
MERGED = f"g (float[N,2] x, float[2] fixed, bool c) => (float[N,2] y) {{ {BRANCHES} }}"
AFTER_A_REFUSAL = f"""g (float[N,2] x, float[2] fixed, float[2,2] m) => (float[N,2] y)
    <float zero = {{0}}> {{ [det] d = Det(m) [less] c = Less(d, zero) [if] {BRANCHES} }}"""


def fault(record):
    (finding,) = (each for each in record.findings if each.kind == "start_fault")
    assert finding.message.startswith("A fault in ONNX Runtime")
    return finding


@pytest.mark.parametrize("planner", ["stand-ins", "1.23", "tables"])
def test_inputs_that_only_a_body_reads(planner):
    settings = {"ort": "1.32"} if planner == "tables" else {}
    settings |= {"python": other_python("gpu-1.23")} if planner == "1.23" else {}
    finding = fault(placement.plan(parse_model(MERGED), "trt,cuda", **settings))
    assert "2 values that If reads inside" in finding.message


@pytest.mark.parametrize("text", [MERGED, AFTER_A_REFUSAL], ids=["alone", "after a refusal"])
def test_fix_gets_round_it(text, tmp_path, session):
    model = parse_model(text)
    # Large enough for fix to keep it in a file, where ORT would not find it.
    then = model.graph.node[-1].attribute[0].g
    then.initializer.append(onnx.numpy_helper.from_array(np.ones((1 << 14, 2), "f"), "w"))
    then.node[0].output[0] = "sum"
    then.node.append(onnx.helper.make_node("Gemm", ["sum", "w"], ["wide"], transB=1))
    then.node.append(onnx.helper.make_node("MatMul", ["wide", "w"], ["a"]))
    onnx.save(model, tmp_path / "model.onnx")
    flags = ("--providers", "trt,cuda", "--output-model", "fixed.onnx")
    assert "in the main graph too" in run_cli("fix", "model.onnx", *flags, cwd=tmp_path).stdout
    assert TENSORRT in session(tmp_path / "fixed.onnx", tensorrt={}).kernels


def test_the_other_faults(tmp_path):
    model = parse_model(MERGED.replace("{ y", "{ r = Add(x, fixed) y", 1))
    excluding = [("trt", {"trt_op_types_to_exclude": "If"}), "cuda"]
    assert fault(placement.plan(model, excluding)).facts == {"fault": "split_body"}

    then = model.graph.node[-1].attribute[0].g
    then.initializer.append(onnx.numpy_helper.from_array(np.ones(2, "f"), "w"))
    then.node[0].input[1] = "w"
    path = tmp_path / "model.onnx"
    onnx.save(model, path, save_as_external_data=True, location="w.data", size_threshold=0)
    assert fault(placement.plan(path, "trt,cuda")).facts == {"fault": "external_weights"}
