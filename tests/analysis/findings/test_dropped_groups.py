"""Nodes that TensorRT's parser accepts, and that ORT keeps from it without a word."""

from support import parse_model

import placement


def causes(record):
    return [finding.facts["cause"] for finding in record.findings if finding.kind == "refused"]


def test_behind_cuda_the_order_is_the_cause():
    text = """g (float[2,2] x) => (float[2,2] y) {
        [a] a = MatMul(x, x)  [b] b = Atan(a)  [y] y = MatMul(b, x) }"""
    assert causes(placement.plan(parse_model(text), "cuda,trt")) == ["order"]


def test_changes_of_layout_that_cpu_adds_were_never_offered():
    text = """g (uint8[1,1,4,4] x) => (uint8[1,1,4,4] y)
        <float s = {0.5}, uint8 z = {1}, uint8[1,1,1,1] w = {3}> {
        [conv] y = QLinearConv(x, s, z, w, s, z, s, z) }"""
    record = placement.plan(parse_model(text), "trt,cuda")
    assert [kernel.role for kernel in record.kernels] == ["inserted", "compute", "inserted"]
    assert causes(record) == ["parser"]
