"""How long it takes to refuse input that is past a limit, and in how much memory. Linux only.

python benchmarks/limits.py
"""

import tempfile
from pathlib import Path

import onnx
from speed import whole

from placement.common.protobuf import sized_field
from placement.model import limits


def model_with(field, entry, count):
    """A graph with the same entry over and over, which no library would write this quickly."""
    head = onnx.ModelProto(ir_version=10, opset_import=[{"version": 17}]).SerializeToString()
    return head + sized_field(7, sized_field(field, entry.SerializeToString()) * count)


def cases():
    node = onnx.helper.make_node("Relu", ["/block/in"], ["/block/out"], "/block/Relu")
    value = onnx.helper.make_tensor_value_info("/block/out", onnx.TensorProto.FLOAT, [8])
    yield "too many nodes", ["report"], model_with(1, node, limits.MAX_NODES + 1)
    yield "too many tensors", ["report"], model_with(13, value, limits.MAX_ENTRIES + 1)


def main():
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "input")
        for title, command, content in cases():
            path.write_bytes(content)
            cost = whole("-m", "placement", *command, path, status=2)
            print(f"{title}: {cost.seconds:.2f} s (under 3), {cost.megabytes:.0f} MB")


if __name__ == "__main__":
    main()
