"""Each model under each list of providers: first its report, then the timing, in turns."""

import contextlib
import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import msgspec

from placement.analysis.compare.conclusions import conclude
from placement.analysis.compare.outputs import compare_outputs, largest_difference
from placement.common.errors import PlacementError
from placement.common.options import InputOptions, Options, Providers
from placement.jobs.compare import feeds, load, provider_lists, reports, sweep
from placement.jobs.compare.rounds import Entry, spread, take_rounds
from placement.jobs.compare.timed_session import TimedSession, reason
from placement.jobs.loaded_model import LoadedModel
from placement.jobs.report import Guard
from placement.model.seeding import random_nodes
from placement.providers import CPU, display_name
from placement.record import is_record
from placement.record.compare import Comparison, Configuration, Trial
from placement.runtime.process import WorkerError


def compare_models(
    paths: Sequence[Path],
    lists: Sequence[Providers],
    options: Options,
    trial: Trial,
    guard: Guard | None = None,
) -> Comparison:
    by_path = {path: _load(path, options, guard) for path in dict.fromkeys(paths)}
    subjects = list(by_path.values())
    diets = dict(zip(subjects, feeds.share_inputs(subjects, options.inputs), strict=True))
    sweep_diets = sweep.sweep_inputs(subjects, options.inputs, trial)
    if trial.max_batch:
        for subject, diet in diets.items():
            load.requests_per_batch(subject, diet, trial.max_batch)
    tried, environment = provider_lists.try_lists(lists, options)

    entrants = [
        _enter(by_path[path], entry, diets[by_path[path]]) for path in paths for entry in tried
    ]
    for entrant in _still_in(entrants):
        reports.add_report(entrant)
    _retry_on_own_inputs(entrants, subjects, options.inputs)
    _label(entrants)
    for entrant in _still_in(entrants):
        sweep.profile_sizes(entrant, sweep_diets, trial)

    with contextlib.ExitStack() as workers:
        _time(entrants, workers, trial)
        timed = _still_in(entrants)
        sweep.time_sizes(timed, sweep_diets, trial)
        if trial.concurrency:
            load.apply_load(timed, trial)
        notes = _compare_outputs(timed)

    for entrant in entrants:
        result, diet = entrant.result, entrant.diet
        result.inputs, result.same_inputs = diet.feed.inputs, diet.same
        if entrant.ok:
            result.notes += diet.notes
        else:
            result.sweep = []
        if entrant.restless:
            result.notes.append("Its threads stayed busy between turns and may have slowed others.")
    comparison = Comparison(
        trial=trial,
        environment=environment,
        notes=notes,
        configurations=[entrant.result for entrant in entrants],
    )
    conclude(comparison)
    return comparison


def _load(path: Path, options: Options, guard: Guard | None) -> LoadedModel:
    if is_record(path):
        raise PlacementError(f"{path} is not a model; placement diff compares records")
    subject = LoadedModel(path, options.initializers)
    if guard:
        guard(subject.external_files)
    return subject


def _still_in(entrants: Sequence[TimedSession]) -> list[TimedSession]:
    return [entrant for entrant in entrants if entrant.ok]


def _enter(
    subject: LoadedModel, entry: provider_lists.ProviderList, diet: feeds.ModelFeed
) -> TimedSession:
    providers = [msgspec.structs.replace(provider) for provider in entry.providers]
    result = Configuration(label="", model=_text(subject.path), providers=providers)
    entrant = TimedSession(result, subject, entry.options, diet)
    reports.refuse_if_unavailable(entrant)
    return entrant


def _text(path: Path | str) -> str:
    return os.fsencode(path).decode(errors="replace")


def _retry_on_own_inputs(
    entrants: Sequence[TimedSession], subjects: Sequence[LoadedModel], inputs: InputOptions
) -> None:
    """Another model's values can be out of range, as token ids are for a smaller vocabulary."""
    for subject in subjects:
        own = [e for e in entrants if e.subject is subject and e.result.status != "unavailable"]
        failed = [e for e in own if e.result.record and e.result.record.outcome == "run_failed"]
        if not failed or _still_in(own) or not own[0].diet.borrowed or inputs.given:
            continue
        diet = feeds.own_diet(subject, feeds.options_for(subject, subjects, inputs))
        diet = replace(diet, same=False, notes=["It fails on the others' inputs and has its own."])
        for entrant in failed:
            entrant.diet = diet
            entrant.result = msgspec.structs.replace(
                entrant.result, status="ok", error=None, advice=""
            )
            reports.add_report(entrant)


def _label(entrants: Sequence[TimedSession]) -> None:
    """A provider is in the name of one that is timed only if it has work to do there."""
    models = provider_lists.name_models([entrant.subject.path for entrant in entrants])
    labels = []
    for entrant, model in zip(entrants, models, strict=True):
        result = entrant.result
        label = provider_lists.name_providers(result.providers, only_active=entrant.ok)
        first = result.providers[0].name
        if entrant.ok and result.nodes and not {first, "unknown"} & result.nodes.keys():
            working = [p for p in result.providers if p.name in result.nodes or p.name == CPU]
            label = provider_lists.name_providers(working, True)
            label += f" ({display_name(first)} took nothing)"
        labels.append(f"{_text(model)} on {label}" if len(set(models)) > 1 else label)
    for entrant, label in zip(entrants, provider_lists.number_twins(labels), strict=True):
        entrant.result.label = label


def _time(entrants: Sequence[TimedSession], workers: contextlib.ExitStack, trial: Trial) -> None:
    for entrant in _still_in(entrants):
        try:
            entrant.start(workers)
        except WorkerError as error:
            entrant.fail(reason(error))
            entrant.ort.worker.stop()
    entries = [Entry(entrant, entrant.diet) for entrant in _still_in(entrants)]
    take_rounds(entries, trial.rounds, "timing in turns")
    for entry in entries:
        entrant, result = entry.entrant, entry.entrant.result
        if entry.error:
            entrant.fail(entry.error)
            entrant.ort.worker.stop()
            continue
        result.rounds_us, result.latency = entry.rounds_us, spread(entry.runs_us)
        with contextlib.suppress(WorkerError):
            result.peak_memory_bytes = entrant.call("session.peak_memory")


def _compare_outputs(timed: Sequence[TimedSession]) -> list[str]:
    """Returns the notes for the whole comparison."""
    if len(timed) < 2:
        return []
    drawing = [entrant for entrant in timed if random_nodes(entrant.subject.model)]
    if len({entrant.subject for entrant in drawing}) > 1:
        for entrant in drawing:
            try:
                entrant.take_seeded_outputs()
            except WorkerError as error:
                entrant.result.notes.append(f"Its random nodes have no seed: {reason(error)}")
    first = timed[0]
    for entrant in timed[1:]:
        if entrant.diet is first.diet or (entrant.diet.same and first.diet.same):
            entrant.result.outputs = compare_outputs(entrant.outputs, first.outputs)
            entrant.result.largest_difference = largest_difference(entrant.result.outputs)
    if not drawing:
        return []
    return [
        "Random nodes were seeded before outputs were compared. Providers have generators of "
        "their own, so outputs still differ where such a node changes provider."
    ]
