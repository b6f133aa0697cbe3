"""Interleaved timing: in each round, each entry takes one turn while every other process waits."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass, field

from placement.analysis.compare.noise import shuffled_rounds
from placement.analysis.timing import latency
from placement.common.progress import Step
from placement.jobs.compare.feeds import ModelFeed
from placement.jobs.compare.timed_session import TimedSession, reason
from placement.record import Latency, Run
from placement.runtime.process import WorkerError

# Waking threads and filling caches is lost in a run that is longer than this.
_LEAD_IN_BELOW_US = 250_000


@dataclass
class Entry:
    """One configuration on one set of inputs."""

    session: TimedSession
    model_feed: ModelFeed
    rounds_us: list[float] = field(default_factory=list)
    runs_us: list[float] = field(default_factory=list)
    error: str | None = None


def take_rounds(entries: Sequence[Entry], rounds: int, step: str) -> None:
    with Step(step) as progress:
        for order in shuffled_rounds(len(entries), rounds):
            for entry in (entries[place] for place in order):
                if entry.error is None:
                    _take_turn(entry, rounds)
                progress.tick()


def _take_turn(entry: Entry, rounds: int) -> None:
    session = entry.session
    quick = not entry.rounds_us or entry.rounds_us[-1] < _LEAD_IN_BELOW_US
    least = math.ceil(session.options.iterations / rounds)
    try:
        changed = session.feed(entry.model_feed)
        times = session.call("rounds.take", least=least, lead_in=quick or changed)["us"]
    except WorkerError as error:
        entry.error = reason(error)
        return
    entry.rounds_us.append(statistics.median(times))
    entry.runs_us += times


def spread(times: Sequence[float]) -> Latency | None:
    return latency([Run(us=us, warmup=False, profiled=False) for us in times])
