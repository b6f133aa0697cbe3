"""One configuration on its way through a comparison, and the worker in which it is timed."""

import contextlib
import threading
import time
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from placement.common.options import Options
from placement.jobs.compare.feeds import ModelFeed
from placement.jobs.loaded_model import LoadedModel
from placement.jobs.observe import describe_failure
from placement.model.copies import load_editable
from placement.model.seeding import seed_random_nodes
from placement.providers import CUDA, TENSORRT, display_name
from placement.record.compare import Configuration, GpuUse
from placement.runtime.feed import encode_feed
from placement.runtime.gpus import list_gpus
from placement.runtime.ort import ModelFile, Ort, start_ort
from placement.runtime.outputs import Outputs, run_for_outputs
from placement.runtime.process import CallFailed, WorkerError, WorkerTimedOut

_NVIDIA = {CUDA, TENSORRT, "NvTensorRTRTXExecutionProvider"}
# nvidia-smi averages over the last second at most.
_GPU_SAMPLE_SECONDS = 1.2


class TimedSession:
    ort: Ort
    outputs: Outputs

    def __init__(
        self, result: Configuration, subject: LoadedModel, options: Options, diet: ModelFeed
    ) -> None:
        self.result, self.subject, self.options, self.diet = result, subject, options, diet
        self.restless = False  # its threads stayed busy after a turn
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
            self.restless = True
        return reply

    def start(self, workers: contextlib.ExitStack) -> None:
        """Create the session, with no profiler and no verbose log, and warm it up."""
        result = self.result
        on_nvidia = any(p.name in _NVIDIA and p.status == "active" for p in result.providers)
        before = list_gpus() if on_nvidia else []
        self.ort = workers.enter_context(start_ort(replace(self.options, timeout=None)))
        with self.working():
            self.ort.load_providers()
            result.load_us = self._create(self.subject.file)
            step = f"running {result.label} for the first time"
            self.outputs, result.first_run_us = run_for_outputs(self.ort, step)
            self.ort.run(max(self.options.warmup - 1, 0), f"warming up {result.label}")
        if before:
            result.gpu = self._gpu_use([gpu.used_bytes for gpu in before])
        self.call("rounds.settle")

    def _create(self, model: ModelFile) -> float:
        self.ort.overrides = self.subject.overrides
        self.ort.begin_session(model)
        session = self.ort.await_session(f"loading {self.result.label}")
        for provider in self.result.providers:
            if provider.status == "active" and provider.name not in session.providers:
                name = display_name(provider.name)
                raise CallFailed(f"{name} loaded for the report, but not for the timed session")
        self.ort.worker.call("session.set_feed", feed=self.encoded(self.diet))
        self._fed = self.diet
        return session.us

    def encoded(self, diet: ModelFeed) -> dict[str, Any]:
        if id(diet) not in self._encoded:
            folder = self.ort.worker.folder / f"feed{len(self._encoded)}"
            folder.mkdir()
            self._encoded[id(diet)] = encode_feed(diet.feed.values, folder)
        return self._encoded[id(diet)]

    def feed(self, diet: ModelFeed) -> bool:
        """True if that changed the inputs."""
        if diet is self._fed:
            return False
        self.call("session.set_feed", feed=self.encoded(diet))
        self._fed = diet
        return True

    def _gpu_use(self, used_before: list[int | None]) -> GpuUse | None:
        """Its GPU is the one whose memory grew most: ORT and nvidia-smi number them differently."""
        worker = self.ort.worker
        with self.working():
            for _ in range(2):
                worker.send("rounds.keep_busy", seconds=_GPU_SAMPLE_SECONDS)
            worker.receive()
            gpus = list_gpus()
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
        model = load_editable(self.subject.path)
        seed_random_nodes(model, self.options.inputs.seed)
        copy = self.subject.copy_at(self.ort.worker.folder / "seeded.onnx")
        copy.path.write_bytes(model.SerializeToString())
        with self.working():
            self._create(copy)
            self.outputs, _ = run_for_outputs(self.ort)


def reason(error: WorkerError) -> str:
    failure = describe_failure("run_failed", error)
    return f"{failure.op} {failure.node!r}: {failure.message}" if failure.op else failure.message
