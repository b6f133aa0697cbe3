"""Load on the session from many threads, and what the harness itself costs."""

import threading
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import onnxruntime as ort

from . import providers, values
from .batcher import Batcher, Feed, join
from .rounds import settle
from .session import State

_MOST_SAMPLES = 2000


class _Load:
    request: Feed
    batching: dict[str, Any]  # Batcher's arguments
    outputs: list[Any]  # of one request


def prepare_batches(feed: dict[str, Any], axes: dict[str, int], most: int, wait: float) -> None:
    """Find each output's batch axis, and let the provider see the largest batch before timing."""
    request = {name: values.decode(value) for name, value in feed.items()}
    single, full = _run(request), _run(join([request] * most, axes))
    found = [_batch_axis(one, many, most) for one, many in zip(single, full, strict=True)]
    if all(axis is None for axis in found):
        raise RuntimeError("no output grows with the batch, so answers can't be handed back")
    _Load.request, _Load.outputs = request, single
    _Load.batching = {"input_axes": axes, "output_axes": found, "most": most, "wait": wait}


def apply(threads: int, seconds: float, batched: bool) -> dict[str, Any]:
    return _measure(threads, seconds, _run if batched else None, State.run_once)


def harness_cost(threads: int, seconds: float, batched: bool) -> float:
    """Microseconds from one answer to the next, when the model has no nodes."""
    options = ort.SessionOptions()
    options.intra_op_num_threads = 1
    empty = providers.open_session(providers.EMPTY_MODEL, options, [(providers.CPU, {})])
    inputs = {"x": np.zeros(1, np.float32)}

    def run_batch(feed: Feed) -> list[Any]:
        empty.run(None, inputs)
        name, axis = next(iter(_Load.batching["input_axes"].items()))
        count = feed[name].shape[axis] // _Load.request[name].shape[axis]
        return [
            output if at is None else np.empty(_grown(output.shape, at, count), output.dtype)
            for output, at in zip(_Load.outputs, _Load.batching["output_axes"], strict=True)
        ]

    settle()
    result = _measure(
        threads, seconds, run_batch if batched else None, lambda: empty.run(None, inputs)
    )
    # Waiting for a batch that can't fill is the user's setting, so only CPU time counts then.
    waits = batched and threads < _Load.batching["most"]
    return float((result["cpu_us"] if waits else result["seconds"] * 1e6) / result["requests"])


def _run(feed: Feed) -> list[Any]:
    outputs: list[Any] = State.session.run(None, feed)
    return outputs


def _batch_axis(one: Any, many: Any, count: int) -> "int | None":
    if not isinstance(one, np.ndarray):
        return None
    return next((a for a in range(one.ndim) if _grown(one.shape, a, count) == many.shape), None)


def _grown(shape: tuple[int, ...], axis: int, count: int) -> tuple[int, ...]:
    return (*shape[:axis], shape[axis] * count, *shape[axis + 1 :])


def _measure(
    threads: int,
    seconds: float,
    run_batch: "Callable[[Feed], list[Any]] | None",
    run_alone: Callable[[], Any],
) -> dict[str, Any]:
    if run_batch is None:
        return _drive(threads, seconds, run_alone)
    batcher = Batcher(run_batch, **_Load.batching)
    try:
        result = _drive(threads, seconds, lambda: batcher.ask(_Load.request))
    finally:
        batcher.close()
    return {**result, "runs": batcher.batches}


def _drive(threads: int, seconds: float, ask: Callable[[], Any]) -> dict[str, Any]:
    """Each thread asks at least once, and again until the time is up."""
    times: list[float] = []
    ends: list[tuple[float, float]] = []
    start: list[float] = []
    errors: list[Exception] = []
    gate = threading.Barrier(
        threads, action=lambda: start.extend((time.perf_counter(), time.process_time()))
    )

    def client() -> None:
        try:
            gate.wait()
            # A request counts from when it is due, so waiting for a core or the GIL is in it.
            due = start[0]
            while True:
                ask()
                now = time.perf_counter()
                times.append((now - due) * 1e6)
                due = now
                if now >= start[0] + seconds:
                    ends.append((now, time.process_time()))
                    return
        except Exception as error:
            errors.append(error)

    clients = [threading.Thread(target=client, daemon=True) for _ in range(threads)]
    try:
        for thread in clients:
            thread.start()
    except RuntimeError:
        gate.abort()
        raise RuntimeError(f"the system can't start {threads} threads") from None
    for thread in clients:
        thread.join()
    if errors:
        raise errors[0]
    last, cpu = max(ends)
    return {
        "requests": len(times),
        "runs": len(times),
        "seconds": last - start[0],
        "cpu_us": (cpu - start[1]) * 1e6,
        "us": times[:: len(times) // _MOST_SAMPLES + 1],
        "quiet": settle(),
    }
