"""The commands as Python functions. Keywords mean what the flags of the same names do."""

import contextlib
import os
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias, TypedDict, Unpack

from placement.errors import PlacementError
from placement.options import InputOptions, Options
from placement.record import Record
from placement.runtime.providers import full_name, parse_providers

if TYPE_CHECKING:
    from onnx import ModelProto

PathLike: TypeAlias = str | os.PathLike[str]
Model: TypeAlias = "PathLike | bytes | ModelProto"
Providers: TypeAlias = str | Iterable[str | tuple[str, Mapping[str, object]]] | None
Inputs: TypeAlias = PathLike | Mapping[str, Any] | None


class Settings(TypedDict, total=False):
    provider_options: Mapping[str, Mapping[str, object]]
    session_options: Mapping[str, object]
    dims: Mapping[str, int]
    shapes: Mapping[str, Sequence[int]]
    values: Mapping[str, object]
    initializers: Mapping[str, PathLike]
    warmup: int
    iterations: int
    seed: int
    sync: bool
    threads: int | None
    opt_level: str
    timeout: float | None
    python: PathLike | None
    plugins: Sequence[PathLike]
    custom_ops: Sequence[PathLike]
    save_evidence: PathLike | None


def inspect(
    model: Model,
    providers: Providers = None,
    inputs: Inputs = None,
    *,
    plan: bool = True,
    **settings: Unpack[Settings],
) -> Record:
    """Run the model, as `placement report` does.

    A session or a run that fails gives a record with that `outcome`. Bad input raises
    `PlacementError`.
    """
    from placement.jobs.report import report_model

    options = make_options(providers, inputs, settings)
    with model_file(model) as path:
        return _without_temporary_path(report_model(path, options, plan), model)


def plan(
    model: Model, providers: Providers = None, inputs: Inputs = None, **settings: Unpack[Settings]
) -> Record:
    """The partition with no GPU and no timing, as `placement plan` gives it."""
    from placement.jobs.report import plan_model

    options = make_options(providers, inputs, settings)
    with model_file(model) as path:
        return _without_temporary_path(plan_model(path, options), model)


def make_options(providers: Providers, inputs: Inputs, settings: Settings) -> Options:
    if unknown := sorted(settings.keys() - Settings.__annotations__.keys()):
        raise TypeError(f"unexpected keyword argument {unknown[0]!r}")
    given: Mapping[str, Any] = settings
    plain = ("warmup", "iterations", "sync", "threads", "opt_level", "timeout")
    converted: dict[str, Any] = {key: given[key] for key in plain if key in given}
    converted |= {key: Path(given[key]) for key in ("python", "save_evidence") if given.get(key)}
    return Options(
        providers=None if providers is None else parse_providers(providers),
        provider_options={
            full_name(name): {key: str(value) for key, value in options.items()}
            for name, options in settings.get("provider_options", {}).items()
        },
        session_options={
            key: str(int(value) if isinstance(value, bool) else value)
            for key, value in settings.get("session_options", {}).items()
        },
        inputs=InputOptions(
            dims=settings.get("dims", {}),
            shapes=settings.get("shapes", {}),
            given=Path(inputs) if isinstance(inputs, str | os.PathLike) else inputs,
            values={
                name: [str(item) for item in (fill if isinstance(fill, list | tuple) else [fill])]
                for name, fill in settings.get("values", {}).items()
            },
            seed=settings.get("seed", 0),
        ),
        initializers={name: Path(file) for name, file in settings.get("initializers", {}).items()},
        plugins=[Path(file) for file in settings.get("plugins", ())],
        custom_ops=[Path(file) for file in settings.get("custom_ops", ())],
        **converted,
    )


@contextlib.contextmanager
def model_file(model: Model) -> Iterator[Path]:
    """The worker reads a file, so a model in memory gets one for the time being."""
    if isinstance(model, str | os.PathLike):
        yield Path(model)
        return
    if isinstance(model, bytes | bytearray | memoryview):
        content = bytes(model)
    elif hasattr(model, "SerializeToString"):
        try:
            content = model.SerializeToString()
        except Exception as error:  # the type differs between protobuf's implementations
            raise PlacementError(
                f"the model cannot be serialised ({error}); over 2 GB, save it with external "
                "data and pass its path"
            ) from error
    else:
        raise TypeError(f"a model is a path, bytes or a ModelProto, not {type(model).__name__}")
    with tempfile.TemporaryDirectory(prefix="placement-") as folder:
        path = Path(folder, "model.onnx")
        path.write_bytes(content)
        try:
            yield path
        except PlacementError as error:
            raise PlacementError(str(error).replace(str(path), "the model")) from error


def _without_temporary_path(record: Record, model: Model) -> Record:
    if isinstance(model, str | os.PathLike):
        return record
    for view in filter(None, (record, record.plan)):
        view.command = None
        if view.model and view.model.path:
            for finding in view.findings:
                finding.advice = finding.advice.replace(view.model.path, view.model.name)
            view.model.path = None
    return record
