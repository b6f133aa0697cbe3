"""Asks ORT about a model: its partition, its outputs on CPU, and its speed against another's."""

import contextlib
import re
import statistics
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from placement.analysis.compare.noise import fewest_rounds, time_ratio
from placement.common.options import Options, ProviderRequest
from placement.jobs.compare.feeds import ModelFeed
from placement.jobs.compare.rounds import Entry, take_rounds
from placement.jobs.compare.timed_session import TimedSession
from placement.jobs.loaded_model import LoadedModel
from placement.jobs.report import plan_model, report_model
from placement.model.copies import load_editable
from placement.model.inputs import Feed, make_feed
from placement.model.seeding import random_nodes, seed_random_nodes
from placement.providers import CPU, CUDA, TENSORRT
from placement.record import Provider, Record
from placement.record.compare import Configuration
from placement.record.fix import UNSAVED, SpeedTest
from placement.runtime.ort import start_ort
from placement.runtime.outputs import Outputs, run_for_outputs
from placement.runtime.process import CallFailed

_SEEDS = 3
# A trial must leave nothing behind. TensorRT's cache would even serve its engines to other weights.
_WRITES_FILES = re.compile(
    r"trt_(engine_cache_enable|timing_cache_enable|dump_\w+)|cache_dir|ep\.context_\w+"
    r"|optimized_model_filepath"
)


class Evaluator:
    def __init__(self, subject: LoadedModel, options: Options, providers: list[Provider]) -> None:
        self.subject, self.options = subject, options
        missing = {provider.name for provider in providers if provider.status != "active"}
        self.planned = bool(missing & {TENSORRT, CUDA})

    def inspect(self, path: Path, options: Options) -> Record:
        options = _leaving_no_files(options)
        return plan_model(path, options) if self.planned else report_model(path, options, False)

    def inspect_trial(self, path: Path, options: Options) -> Record:
        """A trial's file is gone by the time anyone reads about it."""
        record = self.inspect(path, options)
        if path != self.subject.path:
            record.error = record.error and record.error.replace(str(path), UNSAVED)
            for finding in record.findings:
                finding.message = finding.message.replace(str(path), UNSAVED)
                finding.advice = finding.advice.replace(str(path), UNSAVED)
        return record

    @cached_property
    def feeds(self) -> list[Feed]:
        """Always made for the original, so that every version gets the same values."""
        inputs = self.options.inputs
        feeds = [make_feed(self.subject.model, inputs)]
        if any(entry.source == "generated" for entry in feeds[0].inputs):
            seeds = range(inputs.seed + 1, inputs.seed + _SEEDS)
            feeds += [make_feed(self.subject.model, replace(inputs, seed=seed)) for seed in seeds]
        return feeds

    def outputs(self, path: Path) -> list[Outputs]:
        """On CPU, for each feed, from the first run of a fresh session."""
        options = replace(
            self.options, providers=[ProviderRequest(CPU)], provider_options={}, session_options={}
        )
        with start_ort(options) as ort:
            subject = LoadedModel(path, options.initializers)
            model = subject.file
            if random_nodes(subject.model):
                # ORT seeds a random node by its position, which a rewrite shifts.
                seeded = load_editable(path)
                seed_random_nodes(seeded, options.inputs.seed)
                model = subject.copy_at(ort.worker.folder / "seeded.onnx")
                model.path.write_bytes(seeded.SerializeToString())
            ort.load_providers()
            ort.overrides = subject.overrides
            results = []
            for feed in self.feeds:
                ort.begin_session(model)
                ort.await_session("loading the model on CPU")
                ort.set_feed(feed.values)
                results.append(run_for_outputs(ort, "comparing outputs on CPU")[0])
            return results

    def speed_test(self, old: tuple[Path, Options], new: tuple[Path, Options]) -> SpeedTest:
        diet = ModelFeed(self.feeds[0], self.options.inputs)
        entries = []
        with contextlib.ExitStack() as workers:
            for label, (path, options) in (("the model before", old), ("the model after", new)):
                result = Configuration(label=label, model=path.name, providers=[])
                subject = LoadedModel(path, options.initializers)
                entries.append(
                    Entry(TimedSession(result, subject, _leaving_no_files(options), diet), diet)
                )
                entries[-1].entrant.start(workers)
            take_rounds(entries, 2 * fewest_rounds(), "timing before and after")
        if error := next(filter(None, (entry.error for entry in entries)), None):
            raise CallFailed(error)
        before, after = (entry.rounds_us for entry in entries)
        return SpeedTest(
            statistics.median(before), statistics.median(after), time_ratio(after, before)
        )


def _leaving_no_files(options: Options) -> Options:
    def kept(settings: Mapping[str, str]) -> dict[str, str]:
        return {key: value for key, value in settings.items() if not _WRITES_FILES.search(key)}

    return replace(
        options,
        provider_options={name: kept(each) for name, each in options.provider_options.items()},
        session_options=kept(options.session_options),
    )
