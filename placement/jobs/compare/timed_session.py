"""One configuration on its way through a comparison, and the worker in which it is timed."""

import contextlib
import threading
import time
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from placement import providers
from placement.analysis.observations import active_names
from placement.common.options import Options
from placement.jobs.capture.session import describe_failure
from placement.jobs.compare.feeds import ModelFeed
from placement.jobs.loaded_model import LoadedModel
from placement.providers import (
    display_name,
)
from placement.providers.base import ExecutionProvider
from placement.providers.loading import load_providers
from placement.record.compare import Configuration, GpuUse
from placement.runtime.ort import ModelFile, Ort, start_ort
from placement.runtime.process import CallFailed, WorkerError, WorkerTimedOut
from placement.runtime.values import Outputs, encode_feed, run_for_outputs

# nvidia-smi averages over the last second at most.
_GPU_SAMPLE_SECONDS = 1.2


class TimedSession:
    ort: Ort
    outputs: Outputs

    def __init__(
        self, result: Configuration, model: LoadedModel, options: Options, model_feed: ModelFeed
    ) -> None:
        self.result, self.model, self.options, self.model_feed = result, model, options, model_feed
        self.stayed_busy = False  # its threads stayed busy after a turn
        self._encoded: dict[int, dict[str, Any]] = {}
        self._fed: ModelFeed | None = None
        self._seconds_left = options.timeout

    @property
    def ok(self) -> bool:
        return self.result.status == "ok"

    def fail(self, error: str, status: str = "failed") -> None:
        result = self.result
        result.status, result.error = status, error
        result.load_us = result.first_run_us = None

    @contextlib.contextmanager
    def working(self) -> Iterator[None]:
        """Only time spent in here counts towards --timeout, and not that of the others' turns."""
        if self._seconds_left is None:
            yield
            return
        started = time.monotonic()
        allowed = min(self._seconds_left, threading.TIMEOUT_MAX)
        watchdog = threading.Timer(allowed, self.ort.worker.stop)
        watchdog.start()
        try:
            yield
        except WorkerError:
            if time.monotonic() - started < allowed:
                raise
            raise WorkerTimedOut(f"stopped by --timeout after {self.options.timeout:g} s") from None
        finally:
            watchdog.cancel()
            self._seconds_left -= time.monotonic() - started

    def call(self, function: str, **arguments: Any) -> Any:
        with self.working():
            reply = self.ort.worker.call(function, step=f"timing {self.result.label}", **arguments)
        if isinstance(reply, dict) and reply.get("quiet") is False:
            self.stayed_busy = True
        return reply

    def start(self, workers: contextlib.ExitStack) -> None:
        """Create the session, with no profiler and no verbose log, and warm it up."""
        result = self.result
        active = map(providers.get, active_names(result.providers))
        on_gpu = next(((provider, gpus) for provider in active if (gpus := provider.gpus())), None)
        self.ort = workers.enter_context(start_ort(replace(self.options, timeout=None)))
        with self.working():
            self._requests = load_providers(self.ort).requests
            result.load_us = self._create(self.model.file)
            step = f"running {result.label} for the first time"
            self.outputs, result.first_run_us = run_for_outputs(self.ort, step)
            self.ort.run(max(self.options.warmup - 1, 0), f"warming up {result.label}")
        if on_gpu:
            result.gpu = self._gpu_use(on_gpu[0], [gpu.used_bytes for gpu in on_gpu[1]])
        self.call("rounds.settle")

    def _create(self, file: ModelFile) -> float:
        self.ort.begin_session(file, self._requests)
        session = self.ort.await_session(f"loading {self.result.label}")
        for provider in self.result.providers:
            if provider.status == "active" and provider.name not in session.providers:
                name = display_name(provider.name)
                raise CallFailed(f"{name} loaded for the report, but not for the timed session")
        self.ort.worker.call("session.set_feed", feed=self.encoded(self.model_feed))
        self._fed = self.model_feed
        return session.us

    def encoded(self, model_feed: ModelFeed) -> dict[str, Any]:
        if id(model_feed) not in self._encoded:
            folder = self.ort.worker.folder / f"feed{len(self._encoded)}"
            folder.mkdir()
            self._encoded[id(model_feed)] = encode_feed(model_feed.feed.values, folder)
        return self._encoded[id(model_feed)]

    def feed(self, model_feed: ModelFeed) -> bool:
        """True if that changed the inputs."""
        if model_feed is self._fed:
            return False
        self.call("session.set_feed", feed=self.encoded(model_feed))
        self._fed = model_feed
        return True

    def _gpu_use(self, provider: ExecutionProvider, used_before: list[int | None]) -> GpuUse | None:
        """Its GPU is the one whose memory grew most: ORT and nvidia-smi number them differently."""
        worker = self.ort.worker
        with self.working():
            for _ in range(2):
                worker.send("rounds.keep_busy", seconds=_GPU_SAMPLE_SECONDS)
            worker.receive()
            gpus = provider.gpus()
            worker.receive()
        if len(gpus) != len(used_before):
            return None
        growth = [
            0 if before is None or gpu.used_bytes is None else gpu.used_bytes - before
            for gpu, before in zip(gpus, used_before, strict=True)
        ]
        most = max(growth)
        if most <= 0 and len(gpus) > 1:
            return None
        gpu = gpus[growth.index(most)]
        return GpuUse(
            name=gpu.name, memory_bytes=most if most > 0 else None, utilisation=gpu.utilisation
        )

    def take_seeded_outputs(self) -> None:
        """From a copy of the model with a seed on each random node. This ends the timed session."""
        copy = self.model.save_seeded_copy(self.options.inputs.seed, self.ort.worker.folder)
        with self.working():
            self._create(copy)
            self.outputs, _ = run_for_outputs(self.ort)


def reason(error: WorkerError) -> str:
    failure = describe_failure("run_failed", error)
    return f"{failure.op} {failure.node!r}: {failure.message}" if failure.op else failure.message
