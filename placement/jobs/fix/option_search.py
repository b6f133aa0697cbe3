"""Look for options that beat the greedy partition: take each that helps, then look again."""

import itertools
import time
from dataclasses import replace
from pathlib import Path

from placement.analysis.fix.islands import find_islands, spares_the_mainland
from placement.analysis.fix.score import Score, options_help, score_of
from placement.common.errors import PlacementError
from placement.common.options import Options
from placement.common.text import plural
from placement.jobs.fix.evaluate import Evaluator
from placement.jobs.fix.option_candidates import Setting, candidates, without_accelerators
from placement.record import Record
from placement.record.fix import Kept, SpeedTest


class OptionSearch:
    def __init__(self, evaluator: Evaluator, path: Path, options: Options, record: Record) -> None:
        self._evaluator, self._path = evaluator, path
        self.best, self.record = Setting("", options), record
        self.kept: list[Kept] = []
        self.notes: list[str] = []
        self._tried = [options]

    def run(self, budget: float) -> None:
        self._deadline = time.monotonic() + budget
        try:
            while self._improve():
                pass
        except TimeoutError:
            tried = plural(len(self._tried) - 1, "setting")
            self.notes.append(f"--budget {budget:g} ended the search of options after {tried}.")
        unnamed = {node.id for node in self.record.nodes if not node.name}
        if any(unnamed.intersection(island.nodes) for island in find_islands(self.record)):
            self.notes.append("A small island has unnamed nodes, which no option can keep on CPU.")

    def _improve(self) -> bool:
        settings = candidates(self.best, self.record)
        if not self._evaluator.planned and score_of(self.record).works:
            settings = itertools.chain(settings, without_accelerators(self.best, self.record))
        for setting in settings:
            if setting.options in self._tried:
                continue
            try:
                taken = self._try(setting)
            except PlacementError:  # this ORT does not know the option, or time ran out
                taken = False
            if not taken:
                self._seconds_left()
            self._tried.append(setting.options)
            if taken:
                return True
        return False

    def _try(self, setting: Setting) -> bool:
        record = self._evaluator.inspect_trial(self._path, self._bounded(setting.options))
        new, old = score_of(record), score_of(self.record)
        better = options_help(new, old) and (
            not old.works or spares_the_mainland(record, self.record)
        )
        speed_test: SpeedTest | None = None
        if not self._evaluator.planned and new.works and old.works and _moved(record, self.record):
            setups = [(self._path, self._bounded(s.options)) for s in (self.best, setting)]
            speed_test = self._evaluator.speed_test(*setups)
            better = speed_test.ratio.faster or (better and not speed_test.ratio.slower)
        if better:
            self.best, self.record = setting, record
            self.kept.append(Kept(setting.text + _gains(new, old), speed_test=speed_test))
        return better

    def _seconds_left(self) -> float:
        left = self._deadline - time.monotonic()
        if left <= 0:
            raise TimeoutError
        return left

    def _bounded(self, options: Options) -> Options:
        left = self._seconds_left()
        return replace(options, timeout=min(left, options.timeout or left))


def _gains(new: Score, old: Score) -> str:
    figures = {"copies": (old.copies, new.copies), "engines": (old.engines, new.engines)}
    changes = [f"{name} {was:,} to {now:,}" for name, (was, now) in figures.items() if was != now]
    return f": {', '.join(changes)}" if changes and old.works else ""


def _moved(new: Record, old: Record) -> bool:
    return [node.provider for node in new.nodes] != [node.provider for node in old.nodes]
