"""A dynamic batcher: requests wait for company, run as one, and each gets its own rows back."""

import queue
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

import numpy as np

Feed = dict[str, Any]
_Request = tuple[float, Feed, "Future[list[Any]]"]


def join(feeds: list[Feed], axes: dict[str, int]) -> Feed:
    """Inputs with no batch axis are the first request's."""
    joined = {name: np.concatenate([f[name] for f in feeds], axis) for name, axis in axes.items()}
    return {**feeds[0], **joined}


class Batcher:
    """One batch runs at a time. It starts when full, or once its first request is overdue."""

    def __init__(
        self,
        run: Callable[[Feed], list[Any]],
        input_axes: dict[str, int],
        output_axes: list["int | None"],
        most: int,
        wait: float,
    ) -> None:
        self.batches = 0
        self._run, self._input_axes, self._output_axes = run, input_axes, output_axes
        self._most, self._wait = most, wait
        self._queue: queue.SimpleQueue[_Request | None] = queue.SimpleQueue()
        self._thread = threading.Thread(target=self._serve, daemon=True)
        self._thread.start()

    def ask(self, feed: Feed) -> list[Any]:
        answer: Future[list[Any]] = Future()
        self._queue.put((time.perf_counter(), feed, answer))
        return answer.result()

    def close(self) -> None:
        """Call it once every request has its answer."""
        self._queue.put(None)
        self._thread.join()

    def _serve(self) -> None:
        while (first := self._queue.get()) is not None:
            batch = self._gather(first)
            self.batches += 1
            try:
                answers = self._answers([feed for _, feed, _ in batch])
            except Exception as error:
                for _, _, future in batch:
                    future.set_exception(error)
            else:
                for (_, _, future), answer in zip(batch, answers, strict=True):
                    future.set_result(answer)

    def _gather(self, first: _Request) -> list[_Request]:
        batch = [first]
        while len(batch) < self._most:
            left = first[0] + self._wait - time.perf_counter()
            try:
                request = self._queue.get(timeout=max(left, 0))
            except queue.Empty:
                break
            assert request
            batch.append(request)
        return batch

    def _answers(self, feeds: list[Feed]) -> list[list[Any]]:
        outputs = self._run(join(feeds, self._input_axes))
        columns = [
            [output] * len(feeds) if axis is None else np.split(output, len(feeds), axis)
            for output, axis in zip(outputs, self._output_axes, strict=True)
        ]
        return [list(row) for row in zip(*columns, strict=True)]
