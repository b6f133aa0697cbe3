"""Plans warn of nodes that TensorRT's parser lets through and its engine then gets wrong."""

from records import CUDA, TENSORRT
from support import parse_model

import placement

MODEL = """g (float[2,3,4] x, float[1,4,4] w, float[1,4,1] r, float[5000] v, int64 axis)
    => (float[2,3,1,1] a, float[2,3,4] b, float[2,3,4] c, float[3841] d, int64[3841] e,
        float[3840] f, int64[3840] h, float[2,3,4] k, float[2,3,4] m)
    <int64[1] over = {3841}, int64[1] most = {3840}, float s = {0.5},
     uint8 z = {0}, int64 n = {1}> {
    [lstm] a = LSTM<hidden_size = 1, layout = 1>(x, w, r)
    [attention] b = Attention<q_num_heads = 2, kv_num_heads = 2>(x, x, x)
    [fed_sum] c = CumSum(x, axis)
    [over] d, e = TopK(v, over)
    [most] f, h = TopK(v, most)
    [quantize] q = QuantizeLinear(x, s, z)
    [dequantize] k = DequantizeLinear(q, s, z)
    [fixed_sum] m = CumSum(x, n)
}"""


def warned(record):
    names = {node.id: node.name for node in record.nodes}
    found = [finding for finding in record.findings if finding.kind == "accepted_wrongly"]
    return {names[node]: finding for finding in found for node in finding.nodes}


def test_each_is_named_and_the_advice_keeps_it_off():
    model = parse_model(MODEL, opset=23)
    record = placement.plan(model, "trt,cuda")
    assert {node.provider for node in record.nodes} == {TENSORRT}
    found = warned(record)
    assert set(found) == {"lstm", "attention", "fed_sum", "over", "quantize"}
    assert "K above 3,840" in found["over"].message
    assert found["fed_sum"].advice.endswith("trt.trt_op_types_to_exclude=CumSum")

    record = placement.plan(model, [("trt", {"trt_op_types_to_exclude": "CumSum"}), "cuda"])
    assert {node.provider for node in record.nodes if node.op == "CumSum"} == {CUDA}
    assert warned(record)["over"].advice.endswith("=CumSum,TopK")
