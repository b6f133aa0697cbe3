"""ORT itself is the judge: a kernel's output must hold the values of the tensor it is traced to."""

import numpy as np
import onnx
import onnxruntime as ort
import pytest
from random_graphs import random_model


def every_tensor(model):
    exposed = onnx.ModelProto()
    exposed.CopyFrom(model)
    listed = {output.name for output in model.graph.output}
    for name in {name for node in model.graph.node for name in node.output} - listed:
        exposed.graph.output.add(name=name)
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level, options.intra_op_num_threads = 3, 1
    session = ort.InferenceSession(exposed.SerializeToString(), options, ["CPUExecutionProvider"])
    x = np.random.default_rng(0).normal(size=(1, 16, 8, 8)).astype(np.float32)
    names = [output.name for output in session.get_outputs()]
    return dict(zip(names, session.run(None, {"x": x}), strict=True))


def outline(lineage):
    return sorted((kernel.op, [n.op for n in nodes]) for kernel, nodes in lineage.members.items())


@pytest.mark.parametrize("seed", range(120))
def test_kernels_compute_what_their_nodes_do(traced, seed):
    # Determinants of near-singular matrices would drown the comparison in rounding.
    model = random_model(seed, named=False, without=["det"])
    _, lineage, optimised = traced(model)
    before, after = every_tensor(model), every_tensor(optimised)

    assert "unknown" not in lineage.fates.values()
    assert len(lineage.members) + len(lineage.inserted) == len(optimised.graph.node)
    for kernel, nodes in lineage.members.items():
        source = lineage.values.get(kernel.writes[0])
        if source is not None:
            assert source.producer in nodes or lineage.fates[source.producer] == "removed"
            # Sorted, since the kernel may hold them in another layout.
            ours, theirs = (
                np.sort(a, None) for a in (after[kernel.writes[0].name], before[source.name])
            )
            np.testing.assert_allclose(ours, theirs, rtol=1e-2, atol=1e-3 * (1 + abs(theirs).max()))

    _, with_names, _ = traced(random_model(seed, without=["det"]))
    assert outline(with_names) == outline(lineage)
