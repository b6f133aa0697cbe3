"""Random graphs in CUDA's NHWC layout, where few tensors keep their names.

The stand-ins compute nothing, so the weights are the judge: each Conv has its own.
PLACEMENT_NHWC_SEEDS=2500 tries that many graphs.
"""

import os
import subprocess
import sys

import onnx
from random_graphs import random_model

from placement.analysis.lineage import trace
from placement.analysis.lineage.operators import ADAPTERS
from placement.model.graph_builder import build_graph
from placement.model.load import read_model
from placement.model.shapes import infer_shapes
from placement.providers.nvidia import standins

# Each of these has a rare rewrite, such as a Transpose that the file and ORT both use.
RARE = [21, 87, 105, 207, 482, 566, 633, 768, 846, 860, 908, 922, 932, 1203, 1832, 2041, 2120, 2422]
RARE += [1744, 10062, 20589, 20792, 21557, 21826, 30849, 31463, 41111]
# ORT moves a Transpose, then merges the nodes that this makes equal or adjacent.
UNKNOWN = {869, 40403}
OPTIMISE = """
import glob, onnxruntime as ort
for path in glob.glob("*.onnx"):
    options = ort.SessionOptions()
    options.optimized_model_filepath, options.log_severity_level = path + ".nhwc", 4
    try:
        ort.InferenceSession(path, options, [("CUDAExecutionProvider", {"prefer_nhwc": "1"})])
    except ort.capi.onnxruntime_pybind11_state.InvalidArgument:
        pass  # its optimisers break about one graph in a thousand
"""


def test_every_kernel_has_the_nodes_whose_weights_it_reads(tmp_path):
    seeds = {*RARE, *range(int(os.environ.get("PLACEMENT_NHWC_SEEDS", 30)))} - UNKNOWN
    for seed in seeds:
        for named in (False, True):
            onnx.save(random_model(seed, named), tmp_path / f"{seed}_{named}.onnx")
    env = {**os.environ, **standins.prepare().env}
    subprocess.run([sys.executable, "-c", OPTIMISE], cwd=tmp_path, env=env, check=True)
    optimised = list(tmp_path.glob("*.nhwc"))
    assert len(optimised) >= 0.99 * 2 * len(seeds)

    for path in optimised:
        final = build_graph(read_model(path))
        lineage = trace(build_graph(infer_shapes(read_model(path.with_suffix("")), {})), final)
        assert "unknown" not in lineage.fates.values(), path.name
        for kernel in final.nodes:
            nodes = lineage.members.get(kernel, [])
            if kernel in lineage.inserted:
                assert kernel.op in {*ADAPTERS, "Identity"}, path.name
            elif kernel.op == "Conv":
                (weights,) = (node.reads[1].name for node in nodes if node.op == "Conv")
                assert weights in kernel.reads[1].name, path.name
            elif kernel.op == "BiasDropout":
                assert {node.op for node in nodes} == {"Add", "Dropout"}, path.name
            elif kernel.op in ("Gelu", "QuickGelu", "Gemm", "FusedMatMul", "Identity"):
                assert nodes, path.name
            else:
                assert kernel.op in [node.op for node in nodes], path.name
