"""TensorRT over the stand-ins; OpenVINO and WebGPU for real."""

import re

import pytest
from records import CUDA, OPENVINO, TENSORRT, WEBGPU
from support import other_python, save_model, use_software_webgpu

import placement

CUT = """
main (float[4,4] x) => (float[4,4] y) {
  [sin] a = Sin (x)
  [erf1] b = Erf (a)
  [cos] c = Cos (b)
  [erf2] d = Erf (c)
  [tanh] t = Tanh (d)
  [exp] e = Exp (t)
  [neg] y = Neg (e)
}
"""
EXCLUDED = {"trt_op_types_to_exclude": "Erf"}


def test_exclusion_and_the_engines_that_it_makes(plan):
    found = plan(CUT, "trt,cuda", provider_options={"trt": EXCLUDED}).check_the_books()
    finding = found.one("refused")
    assert (found.held(finding), finding.facts["cause"]) == (["erf1", "erf2"], "excluded")
    assert {finding.evidence for finding in found.record.findings} == {"predicted"}
    engines = found.one("engines")
    assert sorted(engines.facts["sizes"]) == [1, 1, 3]
    assert engines.facts["cut_by"] == finding.nodes
    assert engines.message == "TensorRT has 3 engines of 1 to 3 nodes (median 1), cut apart by Erf"


def test_groups_below_the_minimum(plan):
    options = {"trt": EXCLUDED | {"trt_min_subgraph_size": 2}}
    found = plan(CUT, "trt,cuda", provider_options=options).check_the_books()
    finding = found.of("cos", TENSORRT)
    assert (found.held(finding), finding.facts["cause"]) == (["sin", "cos"], "small_group")


def test_unnamed_nodes_make_a_false_cycle(plan):
    unnamed = re.sub(r"  \[\w+\]", "", CUT)
    found = plan(unnamed, "trt,cuda", provider_options={"trt": EXCLUDED}).check_the_books()
    (cycle,) = [finding for finding in found.all("refused") if finding.facts["cause"] == "cycle"]
    assert cycle.facts["ops"] == {"Cos": 1}
    assert cycle.advice.startswith("Name every node")


def test_each_provider_answers_and_the_last_is_charged(plan):
    found = plan(
        """main (bool c, float[4,4] x) => (float[4,4] y) {
          [sin] s = Sin (x)
          [if] r = If (c) <
            then_branch = t () => (float[4,4] o) { [det] d = Det (s) [mul] o = Mul (s, d) },
            else_branch = e () => (float[4,4] p) { [neg] p = Neg (s) }>
          [tanh] y = Tanh (r)
        }""",
        "trt,cuda",
    ).check_the_books()
    refused, missing = found.of("det", TENSORRT), found.of("det", CUDA)
    assert (found.held(refused), refused.cost) == (["if", "det"], None)
    assert (missing.kind, missing.cost.kernels) == ("no_kernel", 1)
    assert "only with all of its body" in found.node("if").answers[0].reason


def test_openvino_gives_no_reason(tmp_path, view):
    model = save_model(
        tmp_path,
        """main (float[4,4] x) => (float y) { a = Sin (x) [det] d = Det (a) y = Cos (d) }""",
    )
    record = placement.inspect(
        model, [("openvino", {"device_type": "CPU"})], python=other_python("openvino")
    )
    found = view(record).check_the_books()
    finding = found.of("det", OPENVINO)
    assert (finding.kind, finding.evidence) == ("unexplained", "unknown")
    times = {kernel.id: kernel.median_us for kernel in record.kernels}
    assert finding.cost.cpu_us == sum(times[kernel] for kernel in finding.kernels)


def test_webgpu_has_its_own_registry_and_measured_costs(tmp_path, monkeypatch, view):
    use_software_webgpu(monkeypatch)
    model = save_model(
        tmp_path,
        """main (float[1,2,8,8] x, int64[4] i) => (float[] y, float[] z) {
          a = Sigmoid (x)
          [pool] b = MaxPool <kernel_shape = [2, 2]> (a)
          c = Tanh (b)
          [forced] d = Neg (c)
          e = Exp (d)
          [det] f = Det (e)
          y = Sin (f)
          [cast] z = Cast <to = 1> (i)
        }""",
        opset=22,
    )
    record = placement.inspect(model, [("webgpu", {"forceCpuNodeNames": "forced"})], iterations=3)
    found = view(record).check_the_books()
    kinds = {name: found.of(name, WEBGPU).kind for name in ("pool", "forced", "det", "cast")}
    assert kinds == {
        "pool": "opset_gap",
        "forced": "by_option",
        "det": "no_kernel",
        "cast": "type_gap",
    }
    assert "webgpu.enableInt64=1" in found.of("cast", WEBGPU).advice
    shares = [finding.cost.share for finding in record.findings if finding.cost]
    assert shares == sorted(shares, reverse=True)
    off_device = [row for row in record.timing.shares if row.category != "outside"][1:]
    assert sum(shares) == pytest.approx(sum(row.share for row in off_device))
