import re

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from support import parse_model

from placement.common.errors import PlacementError
from placement.model.initializers import describe_overrides
from placement.model.load import load_model

WEIGHT = np.arange(600, dtype=np.float32).reshape(20, 30)


def model_with(folder, weight=WEIGHT, **saving):
    model = parse_model("g (float[1,20] x) => (float[1,30] y) { y = MatMul(x, weight) }")
    model.graph.initializer.append(numpy_helper.from_array(weight, "weight"))
    onnx.save(model, folder / "m.onnx", **saving)
    return load_model(folder / "m.onnx")


@pytest.mark.parametrize("external", [False, True])
@pytest.mark.parametrize("dtype", [np.float32, ml_dtypes.bfloat16])
@pytest.mark.parametrize("name", ["w.npy", "w.bin"])
def test_the_description_maps_the_data(tmp_path, name, dtype, external):
    weight = WEIGHT.astype(dtype)
    np.save(tmp_path / "w.npy", -weight)
    (tmp_path / "w.bin").write_bytes((-weight).tobytes())
    model = model_with(tmp_path, weight, save_as_external_data=external, size_threshold=0)
    (found,) = describe_overrides(model, {"weight": tmp_path / name})
    stored = onnx.helper.tensor_dtype_to_np_dtype(found.elem_type)
    assert (np.memmap(found.path, stored, "r", found.offset, found.shape) == -weight).all()
    assert found.external == external


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (
            WEIGHT.astype(np.float64),
            "holds float64 [20, 30], and the model declares float [20, 30]",
        ),
        (WEIGHT.astype(">f4"), "holds >f4"),
        (WEIGHT.reshape(30, 20), "holds float32 [30, 20]"),
        (np.asfortranarray(WEIGHT), "Fortran order"),
        (WEIGHT.astype(object), "never unpickled"),
        (bytes(10), "would have 2,400 bytes, not 10"),
        (b"\x93NUMPY\x01\x00\x02\x00{(", "damaged .npy header"),
        (None, "No such file"),
    ],
)
def test_a_file_that_does_not_fit(tmp_path, content, message):
    path = tmp_path / "file"
    if isinstance(content, bytes):
        path.write_bytes(content)
    elif content is not None:
        with path.open("wb") as file:
            np.save(file, content)
    with pytest.raises(PlacementError, match=f"^--initializer weight: .*{re.escape(message)}"):
        describe_overrides(model_with(tmp_path), {"weight": path})


def test_a_wrong_name_and_a_short_file(tmp_path):
    model, path = model_with(tmp_path), tmp_path / "w.npy"
    np.save(path, WEIGHT)
    with pytest.raises(PlacementError, match="did you mean 'weight'"):
        describe_overrides(model, {"wieght": path})
    path.write_bytes(path.read_bytes()[:-1])
    with pytest.raises(PlacementError, match="is truncated"):
        describe_overrides(model, {"weight": path})
