"""Asks ORT about a model: its partition, its outputs on CPU, and its speed against another's."""

import contextlib
import statistics
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import numpy as np

from placement.analysis.compare.noise import fewest_rounds, time_ratio
from placement.common.options import Options, ProviderRequest
from placement.jobs.compare.feeds import ModelFeed
from placement.jobs.compare.timed_session import Entry, TimedSession, take_rounds, with_engine_cache
from placement.jobs.loaded_model import LoadedModel
from placement.jobs.report import plan_model, report_model
from placement.model.edits import load_editable, random_nodes
from placement.model.inputs import Feed, make_feed
from placement.providers import CPU, plannable
from placement.providers.loading import load_providers
from placement.providers.options import writing_no_files
from placement.record import Provider, Record
from placement.record.compare import Configuration
from placement.record.fix import UNSAVED, SpeedTest
from placement.runtime.ort import start_ort
from placement.runtime.process import CallFailed
from placement.runtime.values import Outputs, run_for_outputs

_SEEDS = 3
_MOST_REFERENCE_NODES = 20


class Evaluator:
    def __init__(
        self, model: LoadedModel, options: Options, providers: list[Provider], engines: Path
    ) -> None:
        self.model, self.options, self._engines = model, options, engines
        missing = {provider.name for provider in providers if provider.status != "active"}
        emulated = any(provider.emulated for provider in providers)  # its times prove nothing
        self.planned = bool(options.ort or emulated or plannable(missing))

    def inspect(self, path: Path, options: Options) -> Record:
        options = self._for_trial(path, options)
        if self.planned:
            return plan_model(path, options)
        # Other inputs would hide a rewrite that broke the model.
        return report_model(path, options, with_plan=False, search_inputs=False)

    def _for_trial(self, path: Path, options: Options) -> Options:
        """It leaves the user's caches alone, and builds each engine once for all its sessions."""
        return with_engine_cache(writing_no_files(options), path, self._engines)

    def inspect_trial(self, path: Path, options: Options) -> Record:
        """A trial's file is gone by the time anyone reads about it."""
        record = self.inspect(path, options)
        if path != self.model.path:
            record.error = record.error and record.error.replace(str(path), UNSAVED)
            for finding in record.findings:
                finding.message = finding.message.replace(str(path), UNSAVED)
                finding.advice = finding.advice.replace(str(path), UNSAVED)
        return record

    @cached_property
    def feeds(self) -> list[Feed]:
        """Always made for the original, so that every version gets the same values."""
        inputs = self.options.inputs
        feeds = [make_feed(self.model.proto, inputs)]
        if any(entry.source == "generated" for entry in feeds[0].inputs):
            seeds = range(inputs.seed + 1, inputs.seed + _SEEDS)
            feeds += [make_feed(self.model.proto, replace(inputs, seed=seed)) for seed in seeds]
        return feeds

    def outputs(self, path: Path) -> list[Outputs]:
        """On CPU, for each feed, from the first run of a fresh session."""
        options = replace(
            self.options, providers=[ProviderRequest(CPU)], provider_options={}, session_options={}
        )
        with start_ort(options) as ort:
            model = LoadedModel(path, options.initializers)
            file = model.file
            if random_nodes(model.proto):
                file = model.save_seeded_copy(options.inputs.seed, ort.worker.folder)
            requests = load_providers(ort).requests
            results = []
            for feed in self.feeds:
                ort.begin_session(file, requests)
                ort.await_session("loading the model on CPU")
                ort.set_feed(feed.values)
                results.append(run_for_outputs(ort, "comparing outputs on CPU")[0])
            return results

    def reference_outputs(self) -> list[Outputs] | None:
        """The original's by onnx's reference implementation, which is slow. None if it fails."""
        from onnx.reference import ReferenceEvaluator

        model = self.model
        small = len(model.proto.graph.node) <= _MOST_REFERENCE_NODES
        if (
            not small
            or model.external_files
            or self.options.initializers
            or random_nodes(model.proto)
        ):
            return None
        try:
            reference = ReferenceEvaluator(load_editable(model.path))
            runs = [reference.run(None, feed.values) for feed in self.feeds]
        except Exception:  # it raises whatever numpy does
            return None
        names = reference.output_names
        return [{n: [np.asarray(v)] for n, v in zip(names, run, strict=True)} for run in runs]

    def speed_test(self, old: tuple[Path, Options], new: tuple[Path, Options]) -> SpeedTest:
        fed = ModelFeed(self.feeds[0], self.options.inputs)
        entries = []
        with contextlib.ExitStack() as workers:
            for label, (path, options) in (("the model before", old), ("the model after", new)):
                result = Configuration(label=label, model=path.name, providers=[])
                model = LoadedModel(path, options.initializers)
                session = TimedSession(result, model, self._for_trial(path, options), fed)
                session.start(workers)
                entries.append(Entry(session, fed))
            take_rounds(entries, 2 * fewest_rounds(), "timing before and after")
        if error := next(filter(None, (entry.error for entry in entries)), None):
            raise CallFailed(error)
        before, after = (entry.rounds_us for entry in entries)
        return SpeedTest(
            statistics.median(before), statistics.median(after), time_ratio(after, before)
        )
