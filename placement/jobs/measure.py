"""Run a model and report what happened."""

from collections.abc import Callable
from functools import cache
from pathlib import Path

from placement.analysis.assemble import assemble
from placement.analysis.observations import Observations
from placement.common.errors import PlacementError
from placement.common.options import Options
from placement.evidence.profile import read_profile
from placement.evidence.profile.names import settle_names
from placement.jobs import observe
from placement.jobs.blame import assign_blame
from placement.jobs.final_graph import find_final_graph
from placement.jobs.loaded_model import LoadedModel
from placement.jobs.runs import Runs
from placement.model.graph import Graph
from placement.model.inputs import Feed, make_feed
from placement.providers import CUDA
from placement.record import Record
from placement.runtime.ort import Ort, start_ort
from placement.runtime.process import WorkerError
from placement.runtime.registry import own_registry


def measure(ort: Ort, subject: LoadedModel, meanwhile: Callable[[], None] | None = None) -> Record:
    options = ort.options
    feed = make_feed(subject.model, options.inputs)
    seen = Observations("measured", ort.load_providers())
    observe.begin(ort, subject, subject.file, profile=True)
    file = subject.graph(feed.inputs)
    result = subject.new_record("measured", options, ort.installation, feed.inputs)
    if meanwhile:
        meanwhile()
    observe.finish(ort, subject, seen)

    seen.log = ort.session_log()
    final_graph = cache(lambda: find_final_graph(ort, subject, subject.file, file, seen))
    profile = None
    if seen.failure is None:
        runs = Runs(ort, subject.file, feed.values)
        runs.while_saving = None if seen.may_compile else final_graph
        runs.take(seen, file)
        seen.log = ort.session_log()
        seen.first_run_us, seen.runs = runs.first_run_us, runs.runs
        profile = _read_profile(runs, file, seen)
        if ort.worker.alive:
            seen.peak_memory_bytes = ort.worker.call("session.peak_memory")
    observe.save_log(ort)
    observe.save_profile(options, profile)

    if not seen.may_compile:
        ort.worker.stop()
    elif not ort.worker.alive and seen.session_us is not None:
        ort.restart()
    final = final_graph()
    if seen.failure:
        assign_blame(seen.failure, ort, subject, feed)
    ort.worker.stop()
    seen.registry = own_registry(ort, seen, file)
    if options.sync and seen.failure is None:
        _profile_in_step(options, subject, feed, file, seen)
    return assemble(result, file, final, seen)


def _read_profile(runs: Runs, file: Graph, seen: Observations) -> Path | None:
    # The events of a run that broke off would pass for a quick run.
    if runs.profile and not seen.failure:
        seen.profile = read_profile(runs.profile, runs.profiled_warmup)
        settle_names(seen.profile, {n.name for n in file.nodes} | {k.name for k in seen.log.placed})
    return runs.profile


def _profile_in_step(
    options: Options, subject: LoadedModel, feed: Feed, file: Graph, seen: Observations
) -> None:
    """Profile again with each CUDA launch waited for. Latency stays that of the first process."""
    if CUDA not in seen.active:
        seen.notes.append("--sync changed nothing, since it only affects CUDA.")
        return
    again = Observations("measured", seen.providers, seen.log)
    with start_ort(options, env={"CUDA_LAUNCH_BLOCKING": "1"}) as ort:
        try:
            ort.load_providers()
            ort.overrides = subject.overrides
            ort.begin_session(subject.file, profile=True)
            ort.await_session("creating the session for --sync")
        except WorkerError as error:
            raise PlacementError(f"--sync: {error}") from error
        runs = Runs(ort, subject.file, feed.values)
        runs.take(again, file, plain=False)
        profile = _read_profile(runs, file, again)
        if again.failure:
            seen.notes.append(f"The profile for --sync failed: {again.failure.message}")
            return
        observe.save_profile(options, profile)
    seen.profile, seen.synchronised = again.profile, True
    seen.runs = runs.runs + [run for run in seen.runs if not run.profiled]
