import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support import save_model

from placement.api import compare
from placement.common.options import Options
from placement.providers import parse_providers
from placement.providers.loading import load_providers
from placement.runtime.ort import ModelFile, start_ort
from placement.runtime.worker.load import Batcher

QUICK = {"rounds": 1, "iterations": 1, "warmup": 1, "threads": 1, "duration": 0.24}


def test_each_request_gets_its_own_rows_back():
    sizes = []

    def run(feed):
        sizes.append(len(feed["x"]))
        return [feed["x"].T * feed["scale"], "shared"]

    # With so long a wait, only a full batch can start.
    batcher = Batcher(run, {"x": 0}, [1, None], most=4, wait=60)
    with ThreadPoolExecutor(8) as pool:
        feeds = [{"x": np.full((1, 2), number), "scale": 10} for number in range(8)]
        answers = list(pool.map(batcher.ask, feeds))
    batcher.close()
    assert sizes == [4, 4]
    assert [(rows.tolist(), rest) for rows, rest in answers] == [
        ([[10 * number], [10 * number]], "shared") for number in range(8)
    ]


def test_a_lone_request_waits_its_time_and_hears_of_a_failure():
    batcher = Batcher(lambda feed: 1 / 0, {"x": 0}, [0], most=4, wait=0.05)
    started = time.perf_counter()
    with pytest.raises(ZeroDivisionError):
        batcher.ask({"x": np.zeros(1)})
    assert time.perf_counter() - started >= 0.05
    batcher.close()


def test_load_with_and_without_the_batcher(tmp_path):
    texts = {
        "rows.onnx": "g (float[batch,8] x) => (float[batch,8] y) { y = Relu(x) }",
        "fixed.onnx": "g (float[1,8] x) => (float[1,8] y) { y = Relu(x) }",
        "mixed.onnx": "g (float[batch,8] x) => (float[1,8] y) { y = ReduceMax<axes=[0]>(x) }",
    }
    models = [save_model(tmp_path, text, name) for name, text in texts.items()]
    found = compare(models, "cpu", concurrency=[1, 4], max_batch=4, max_wait=0.03, **QUICK)
    rows, fixed, mixed = found.configurations
    points = {(point.batched, point.concurrency): point for point in rows.load}
    assert list(points) == [(False, 1), (False, 4), (True, 1), (True, 4)]
    lone = points[True, 1]
    assert lone.mean_batch == 1 and lone.latency.min_us >= 30_000
    assert lone.requests_per_s <= 1 / 0.03 and lone.request_ratio.slower
    assert not lone.harness_bound
    assert 2 < points[True, 4].mean_batch <= 4
    assert any("the batcher costs throughput at 1 thread" in line for line in found.conclusions)
    assert all(point.harness_us > 0 for point in rows.load)

    assert not any(point.batched for point in fixed.load + mixed.load)
    assert "no open batch dimension" in fixed.notes[0]
    assert "no output grows with the batch" in mixed.notes[0]


def test_a_size_that_fails_leaves_the_others(tmp_path):
    text = """g (float[n] x) => (float[2,m] y) {
        halves = Constant<value=int64[2]{2, -1}>()  y = Reshape(x, halves) }"""
    (entry,) = compare(save_model(tmp_path, text), "cpu", sweep={"n": [2, 3, 4]}, **QUICK).timed
    assert [(bool(p.error), bool(p.latency)) for p in entry.sweep] == [
        (False, True),
        (True, False),
        (False, True),
    ]


def test_a_turn_ends_with_no_thread_spinning(tmp_path):
    model = save_model(tmp_path, "g (float[256,256] x) => (float[256,256] y) { y = MatMul(x, x) }")
    with start_ort(Options(providers=parse_providers("cpu"), threads=2)) as ort:
        ort.begin_session(ModelFile(model), load_providers(ort).requests)
        ort.await_session()
        ort.set_feed({"x": np.ones((256, 256), np.float32)})
        turn = ort.worker.call("rounds.take", least=3, lead_in=True)
        assert turn["quiet"] and len(turn["us"]) >= 3
        ort.worker.call("rounds.keep_busy", seconds=0)
        assert ort.worker.call("rounds._runnable_threads") <= 1
