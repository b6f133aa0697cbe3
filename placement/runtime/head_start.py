"""A worker that imports ORT while the command line is still being loaded and read."""

import contextlib
from collections.abc import Iterator

from placement.runtime.process import Worker

_waiting: list[Worker] = []


@contextlib.contextmanager
def worker_ahead() -> Iterator[None]:
    with Worker() as worker:
        worker.send("installation.describe")
        _waiting.append(worker)
        try:
            yield
        finally:
            _waiting.clear()


def take_worker() -> Worker | None:
    """It runs our own interpreter in our own environment, and has been asked to describe them."""
    return _waiting.pop() if _waiting else None
