"""What the tables can't know, a plan from them leaves open."""

import pytest
from records import CUDA, node
from support import other_python, parse_model

import placement
from placement.jobs import plan_tables
from placement.render.overview import is_healthy

ATTENTION = """g (bfloat16[2,3,4,8] q, bfloat16[2,3,6,8] k) => (bfloat16[2,3,4,8] y) {
    y = Attention<is_causal=1>(q, k, k) }"""


@pytest.mark.parametrize("op", ["Swirl", "Gelu"])
def test_a_custom_operator_has_no_provider_and_no_blame(op, monkeypatch):
    text = f"""g (float[4] x) => (float[4] y) <float[4] a, float[4] b> {{
        [first] a = Tanh(x)  [own] b = my.{op}(a)  [last] y = Tanh(b) }}"""
    model = parse_model(text, imports='"my": 1')
    # ORT would need the operator's library, and has nothing to optimise here.
    monkeypatch.setattr(plan_tables, "make_basic_graph", lambda *_: (model, []))
    record = placement.plan(model, "cuda", ort="1.32")
    assert [n.provider for n in record.nodes] == [CUDA, None, CUDA]
    assert not node(record, "own").answers and not record.findings
    assert "1 on an unknown provider" in record.verdict
    assert any(f"the provider of {op} is not known" in note for note in record.notes)
    assert not is_healthy(record)
    assert not placement.check(record).passed


def test_a_body_that_an_older_release_defines_otherwise_is_no_sure_failure():
    model = parse_model(ATTENTION, opset=23)
    assert placement.plan(model, "cuda", python=other_python("gpu-1.23")).outcome == "ok"
    record = placement.plan(model, "cuda", ort="1.23")
    assert record.outcome == "ok" and "unknown provider" in record.verdict
    assert any("may define it otherwise" in note for note in record.notes)
    assert not placement.check(record).passed
