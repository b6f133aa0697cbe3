import numpy as np
import pytest
from support import save_model

from placement.analysis.compare.outputs import compare_outputs, largest_difference
from placement.common.options import Options
from placement.providers import parse_providers
from placement.providers.loading import load_providers
from placement.runtime.ort import ModelFile, start_ort
from placement.runtime.values import run_for_outputs

NAN, INF = float("nan"), float("inf")


def difference(own, reference, dtype=None):
    (entry,) = compare_outputs({"y": [np.array(own, dtype)]}, {"y": [np.array(reference, dtype)]})
    return entry


def test_numbers():
    entry = difference([1, 2.5, -4], [1, 2, -4.0])
    assert (entry.kind, entry.max_abs, entry.relative, entry.differing) == ("values", 0.5, 0.125, 1)
    assert entry.within(0.5) and entry.within(0, 0.2) and not entry.within(0.4, 0.1)


@pytest.mark.parametrize(
    ("own", "reference", "dtype", "gap"),
    [
        ([2**62 + 1], [2**62], "int64", 1),
        ([0], [255], "uint8", 255),
        ([-128], [127], "int8", 255),
        ([True], [False], "bool", 1),
        ([60000], [-60000], "float16", 120000),
        (3.0, 1.0, "float32", 2),
        ([], [], "float32", 0),
    ],
)
def test_no_type_overflows_or_rounds(own, reference, dtype, gap):
    assert difference(own, reference, dtype).max_abs == gap


def test_nan_is_equal_only_to_nan():
    same = difference([NAN, INF, 1], [NAN, INF, 1])
    assert (same.kind, same.nans) == ("equal", 1)
    moved = difference([NAN, -INF, 1], [0, INF, 1.5])
    assert (moved.kind, moved.not_finite, moved.max_abs) == ("not_finite", 2, 0.5)
    assert not moved.within(INF)


def test_shapes_are_not_broadcast():
    entry = difference([[1, 1]], [1, 1])
    assert (entry.kind, entry.shape, entry.reference_shape) == ("shape", [1, 2], [2])
    assert not entry.within(INF)


def test_text():
    entry = difference(["a", "b"], ["a", "c"], object)
    assert (entry.kind, entry.differing, entry.max_abs) == ("values", 1, None)


def test_outputs_pair_by_name_and_else_by_position():
    one, two = [np.ones(1)], [np.zeros(1)]
    found = compare_outputs({"b": two, "c": one}, {"a": one, "b": two})
    assert [(d.name, d.kind) for d in found] == [("a", "missing"), ("b", "equal"), ("c", "extra")]
    assert largest_difference(found).name == "a"
    assert [d.kind for d in compare_outputs({"new": one}, {"old": one})] == ["equal"]


@pytest.mark.parametrize(
    ("declared", "body", "expected"),
    [
        ("bfloat16[2] y", "y = Cast<to=16>(x)", [[1.5, -2]]),
        ("string[2] y", "i = Cast<to=7>(x) y = Cast<to=8>(i)", [["1", "-2"]]),
        ("seq(float[2]) y", "n = Neg(x) y = SequenceConstruct(x, n)", [[1.5, -2], [-1.5, 2]]),
    ],
)
def test_outputs_of_any_type_come_back_from_the_worker(tmp_path, declared, body, expected):
    model = save_model(tmp_path, f"g (float[2] x) => ({declared}) {{ {body} }}")
    with start_ort(Options(providers=parse_providers("cpu"))) as ort:
        ort.begin_session(ModelFile(model), load_providers(ort).requests)
        ort.await_session()
        ort.set_feed({"x": np.array([1.5, -2], np.float32)})
        outputs, _ = run_for_outputs(ort)
    assert [part.tolist() for part in outputs["y"]] == expected
