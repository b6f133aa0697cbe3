import subprocess
import sys

import numpy as np
import onnx
import pytest
from support import ROOT

from placement.common.options import InputOptions
from placement.model.inputs import make_feed

SAMPLES = ROOT / "samples"


def test_the_script_makes_the_committed_files(tmp_path):
    subprocess.run([sys.executable, SAMPLES / "make_samples.py", tmp_path], check=True)
    for name in ("detector.onnx", "healthy.onnx"):
        assert (tmp_path / name).read_bytes() == (SAMPLES / name).read_bytes()


@pytest.mark.parametrize("dims", [{}, {"batch": 2, "height": 100, "width": 150}])
def test_the_detector_keeps_some_boxes_and_the_same_at_opset_21(dims, run):
    model = onnx.load(SAMPLES / "detector.onnx")
    values = make_feed(model, InputOptions(dims=dims)).values
    outputs = run(model, values)
    assert 0 < len(outputs[0]) < 200
    np.testing.assert_equal(run(onnx.version_converter.convert_version(model, 21), values), outputs)
