"""compare, diff and check as Python functions. Keywords mean what the flags do."""

import contextlib
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias, Unpack

from placement.api import Inputs, Model, PathLike, Providers, Settings, make_options, model_file
from placement.errors import PlacementError
from placement.record import Record, is_record

if TYPE_CHECKING:
    from placement.analysis.check import Check
    from placement.comparison import Comparison
    from placement.difference import Difference

Saved: TypeAlias = Record | PathLike


def compare(
    models: PathLike | Sequence[PathLike],
    providers: str | Sequence[Providers] = (),
    inputs: Inputs = None,
    *,
    rounds: int = 20,
    sweep: Mapping[str, Sequence[int]] | None = None,
    concurrency: Sequence[int] = (),
    max_batch: int | None = None,
    max_wait: float = 0.01,
    duration: float = 2.0,
    **settings: Unpack[Settings],
) -> "Comparison":
    """Time each model under each list of `providers`, such as ["trt-fp16,cuda", "cpu"].

    `max_wait` and `duration` are seconds.
    """
    from placement.comparison import Trial
    from placement.jobs.compare import compare_models

    paths = [
        Path(model) for model in ([models] if isinstance(models, str | os.PathLike) else models)
    ]
    if not paths:
        raise PlacementError("there is no model to compare")
    if len(sweep or {}) > 1:
        raise PlacementError("a sweep varies one dimension")
    if settings.get("save_evidence"):
        raise PlacementError("compare saves no evidence; inspect does, for one configuration")
    dimension, sizes = next(iter(sweep.items())) if sweep else (None, ())
    trial = Trial(
        rounds=rounds,
        dimension=dimension,
        sizes=list(sizes),
        concurrency=list(concurrency),
        max_batch=max_batch,
        max_wait_s=max_wait,
        duration_s=duration,
    )
    lists = [providers] if isinstance(providers, str) else providers
    return compare_models(paths, lists, make_options(None, inputs, settings), trial)


def diff(old: Saved, new: Saved, *, plan: bool = False) -> "Difference":
    """What moved between two records."""
    from placement.analysis.diff import diff_records
    from placement.jobs.records import read_record

    return diff_records(
        read_record(old, plan),
        read_record(new, plan),
        "old" if isinstance(old, Record) else os.fspath(old),
        "new" if isinstance(new, Record) else os.fspath(new),
    )


def check(
    source: "Model | Record",
    providers: Providers = None,
    inputs: Inputs = None,
    *,
    plan: bool | None = None,
    max_copies: int | None = None,
    max_engines: int | None = None,
    allow_ops: Sequence[str] = (),
    baseline: Saved | None = None,
    config: PathLike | None = None,
    **settings: Unpack[Settings],
) -> "Check":
    """Judge a model or a record. What is not given comes from pyproject.toml."""
    from placement.jobs.check import check_model, check_record
    from placement.jobs.rules import find_rules

    rules = find_rules(None if config is None else Path(config)).adjusted(
        [allow_ops] if isinstance(allow_ops, str) else allow_ops,
        plan=plan,
        max_copies=max_copies,
        max_engines=max_engines,
        baseline=baseline if baseline is None or isinstance(baseline, Record) else Path(baseline),
    )
    with contextlib.nullcontext(source) if isinstance(source, Record) else model_file(source) as it:
        if isinstance(it, Path) and not is_record(it):
            return check_model(it, make_options(providers, inputs, settings), rules)
        if providers is not None or inputs is not None or settings:
            raise PlacementError("providers, inputs and run options need a model, not a record")
        return check_record(it, rules)
