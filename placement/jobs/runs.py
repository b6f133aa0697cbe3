"""The runs of a measurement: warm-up and N runs under the profiler, then N without it."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from placement.analysis.observations import Observations
from placement.common.text import plural
from placement.jobs.observe import describe_failure
from placement.model.graph import Graph
from placement.providers import TENSORRT
from placement.record import Run
from placement.runtime.ort import ModelFile, Ort
from placement.runtime.process import CallFailed, WorkerError

# ORT drops events beyond a million, by when they take 2 GB.
EVENT_BUDGET = 250_000
_FASTEST_EVENT_US = 4


class Runs:
    def __init__(self, ort: Ort, model: ModelFile, feed: Mapping[str, Any]) -> None:
        self._ort, self._model, self._feed = ort, model, feed
        self.runs: list[Run] = []
        self.profile: Path | None = None
        self.profiled_warmup = 0
        self.first_run_us: float | None = None
        # Work for the time in which ORT writes the profile and nothing is timed.
        self.while_saving: Callable[[], object] | None = None

    def take(self, seen: Observations, file: Graph, plain: bool = True) -> None:
        """A failure goes to `seen`, and what was measured before it is kept."""
        kernels = sum(count or 0 for count in seen.log.counts.values()) or len(file.nodes)
        has_loops = any(node.op != "If" and node.bodies for node in file.nodes)
        try:
            self._ort.set_feed(self._feed)
            self._profiled(seen, kernels, has_loops)
            if plain:
                options = self._ort.options
                self._run(options.warmup - self.profiled_warmup, True, False, "warming up")
                self._run(options.iterations, False, False, "timing runs")
        except WorkerError as error:
            seen.failure = describe_failure("run_failed", error)
            if isinstance(error, CallFailed) and self.profile is None:
                self._end_profiling()

    def _profiled(self, seen: Observations, kernels: int, has_loops: bool) -> None:
        options = self._ort.options
        wanted = options.warmup + options.iterations
        step = "running for the first time" + " (TensorRT may build engines)" * (
            TENSORRT in seen.active
        )
        self._run(1, options.warmup > 0, True, step)
        self.first_run_us = self.runs[0].us

        events = kernels + 2
        if (
            has_loops
            and wanted > 1
            and wanted * self.first_run_us > EVENT_BUDGET * _FASTEST_EVENT_US
        ):
            # Only the profile tells how often a body ran, and it can't be resumed once read.
            with self._end_profiling().open("rb") as lines:
                events = sum(1 for _ in lines)
            if 2 * events <= 3 * EVENT_BUDGET:
                self._start_again(step)
        count = 1 if self.profile else min(wanted, max(2, EVENT_BUDGET // events))
        warmup = min(options.warmup, count - 1 if count == wanted else 1)
        self.profiled_warmup = warmup
        if count < wanted:
            seen.notes.append(
                f"A run makes {'at least ' * (count == 1)}{events:,} profile events, so to stay "
                f"under ONNX Runtime's cap the profile has {plural(count, 'run')}, not {wanted}."
            )
        self._run(warmup - 1, True, True, "warming up")
        self._run(count - len(self.runs), False, True, "profiling runs")
        if self.profile is None:
            self._end_profiling()

    def _start_again(self, step: str) -> None:
        assert self.profile
        self.profile.unlink()
        self.profile, self.runs = None, []
        self._ort.begin_session(self._model, profile=True, continue_log=True)
        self._ort.await_session()
        self._ort.set_feed(self._feed)
        self._run(1, self._ort.options.warmup > 0, True, step)

    def _run(self, count: int, warmup: bool, profiled: bool, step: str) -> None:
        if count > 0:
            times = self._ort.run(count, step)
            self.runs += [Run(us=us, warmup=warmup, profiled=profiled) for us in times]

    def _end_profiling(self) -> Path:
        self._ort.worker.send("session.end_profiling")
        if self.while_saving:
            self.while_saving()
        self.profile = Path(self._ort.worker.receive("saving the profile"))
        return self.profile
