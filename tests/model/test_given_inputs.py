import re
import zipfile

import ml_dtypes
import numpy as np
import pytest
from onnx import numpy_helper
from support import parse_model

from placement.common.errors import PlacementError
from placement.common.options import InputOptions
from placement.model import limits
from placement.model.inputs import make_feed, plan_inputs

MODEL = parse_model("""g (int32[batch,sequence] ids, float[batch,sequence] mask, float[3] scales)
    => (float[] y) { y = Relu(mask) }""")
IDS = np.arange(6).reshape(2, 3)


def feed(model=MODEL, **options):
    return make_feed(model, InputOptions(**options))


def test_given_inputs_size_the_generated_ones(tmp_path):
    np.savez(tmp_path / "in.npz", ids=IDS, scales=[0.1, 0.2, 0.3])
    result = feed(given=tmp_path / "in.npz")
    assert [(i.source, i.shape) for i in result.inputs] == [
        ("given", [2, 3]),
        ("generated", [2, 3]),
        ("given", [3]),
    ]
    assert result.values["ids"].dtype == np.int32 and (result.values["ids"] == IDS).all()
    assert result.values["scales"].dtype == np.float32


def test_unnamed_dimensions_follow_a_like_input():
    model = parse_model(
        "g (int64[?,?] a, int64[?,?] b, float[?,4] c) => (int64[] y) { y = Abs(a) }"
    )
    assert [i.shape for i in feed(model, shapes={"a": [2, 9]}).inputs] == [[2, 9], [2, 9], [2, 4]]


def test_values_fill_or_list():
    values = feed(
        values={"ids": ["7", "8", "9"], "mask": ["0.5"], "scales": ["1", "2", "3e0"]}
    ).values
    assert values["ids"].tolist() == [[7, 8, 9]]
    assert values["mask"].tolist() == [[0.5] * 3]
    assert values["scales"].tolist() == [1, 2, 3]


def test_an_initializer_is_fed_only_when_given():
    model = parse_model("g (float[1] w) => (float[1] y) <float[1] w = {1}> { y = Relu(w) }")
    assert feed(model).values == {}
    assert feed(model, values={"w": ["3"]}).values["w"].tolist() == [3]


def test_what_savez_does_to_names_and_types(tmp_path):
    model = parse_model("g (bfloat16[1] a, string[1] b, float c) => (float y) { y = Relu(c) }")
    np.savez(tmp_path / "in.npz", np.array([1.5], ml_dtypes.bfloat16), ["é"], np.array(2, ">f4"))
    values = feed(model, given=tmp_path / "in.npz").values
    assert [value.tolist() for value in values.values()] == [[1.5], ["é"], 2]
    assert [value.dtype for value in values.values()] == [ml_dtypes.bfloat16, object, np.float32]


def test_a_test_data_folder(tmp_path):
    model = parse_model("""g (float[1] a, float[1] b, seq(float[1]) c, optional(float[1]) d,
        optional(float[1]) e) => (float[1] y) { y = Relu(a) }""")
    one, two = np.float32([1]), np.float32([2])
    protos = [
        numpy_helper.from_array(two, "b"),
        numpy_helper.from_array(one, "a"),
        numpy_helper.from_list([one, two]),
        numpy_helper.from_optional(None),
        numpy_helper.from_optional(two),
    ]
    for at, proto in enumerate(protos):
        (tmp_path / f"input_{at}.pb").write_bytes(proto.SerializeToString())
    expected = {"a": one, "b": two, "c": [one, two], "d": None, "e": two}
    np.testing.assert_equal(feed(model, given=tmp_path).values, expected)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"dims": {"sequense": 4}}, "--dim sequense=4: the model has no input dimension"),
        ({"dims": {"seq": 4}}, "did you mean 'sequence'?"),
        ({"dims": {"batch": -1}}, "--dim batch=-1: sizes can't be negative"),
        ({"dims": {"batch": 10**30}}, "would pass the limit of 4 GiB"),
        ({"dims": {"batch": 10**30, "sequence": 0}}, "would pass the limit of 4 GiB"),
        ({"shapes": {"idz": [1, 1]}}, "--shape: the model has no input 'idz'; did you mean 'ids'?"),
        ({"shapes": {"ids": [4]}}, "'ids' has shape [4], and the model takes [batch, sequence]"),
        ({"shapes": {"scales": [4]}}, "--shape: 'scales' has shape [4], and the model takes [3]"),
        ({"shapes": {"ids": [1, 4]}, "dims": {"sequence": 5}}, "but --dim sets sequence to 5"),
        ({"shapes": {"ids": [1, 4]}, "given": {"ids": IDS}}, "not [2, 3] as given"),
        ({"values": {"q": ["1"]}}, "--value: the model has no input 'q'; it has 'ids', 'mask'"),
        ({"values": {"ids": ["1.5"]}}, "--value ids: '1.5' is not a valid int32"),
        ({"values": {"ids": ["3000000000"]}}, "is not a valid int32"),
        ({"values": {"mask": ["1e99"]}}, "is not a valid float"),
        ({"values": {"mask": ["abc"]}}, "is not a valid float"),
        ({"values": {"scales": ["1", "2"]}}, "2 values don't fill shape [3]; give 1 or 3"),
        ({"given": {"ids": IDS + 0.5}}, "'ids' is float64, and the model takes int32"),
        ({"given": {"ids": IDS << 40}}, "can't hold its values"),
        ({"given": {"ids": [["a"]]}}, "the model takes int32"),
        ({"given": {"ids": [[1], [1, 2]]}}, "is not an array"),
        ({"given": {"ids": None}}, "not an optional input"),
    ],
)
@pytest.mark.parametrize("function", [make_feed, plan_inputs])
def test_mistakes_get_one_line(function, options, message):
    with pytest.raises(PlacementError, match=re.escape(message)) as caught:
        function(MODEL, InputOptions(**options))
    assert "\n" not in str(caught.value)


def test_bad_files_get_one_line(tmp_path, monkeypatch):
    def refusal(name):
        with pytest.raises(PlacementError, match=r"^--inputs [^\n]*\Z") as caught:
            feed(given=tmp_path / name)
        return str(caught.value)

    assert "No such file" in refusal("absent.npz")
    assert "no input_N.pb" in refusal("")
    (tmp_path / "input_0.pb").write_bytes(b"\xff\xff")
    assert "damaged" in refusal("")
    assert "neither an .npz" in refusal("input_0.pb")
    np.savez(tmp_path / "objects.npz", ids=np.array([{}], dtype=object))
    assert "never unpickled" in refusal("objects.npz")
    np.save(tmp_path / "one.npy", IDS)
    assert "has 3 inputs" in refusal("one.npy")
    np.savez_compressed(tmp_path / "zeros.npz", ids=np.zeros((100, 100)))
    (tmp_path / "cut.npz").write_bytes((tmp_path / "zeros.npz").read_bytes()[:-30])
    assert "damaged" in refusal("cut.npz")
    with zipfile.ZipFile(tmp_path / "header.npz", "w") as archive:
        archive.writestr("ids.npy", b"\x93NUMPY\x01\x00\x08\x00{'a': (\n")
    assert "damaged" in refusal("header.npz")
    monkeypatch.setattr(limits, "MAX_INPUT_BYTES", 1024)
    assert "the limit is 1 KiB" in refusal("zeros.npz")
