"""Report on a profile and a log that were captured elsewhere."""

import importlib.metadata
import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from placement.analysis.assemble import assemble
from placement.analysis.importing.gather import gather, what_is_missing
from placement.analysis.importing.sessions import choose_session
from placement.analysis.kernels.listed import from_list, list_kernels
from placement.common.errors import PlacementError
from placement.common.text import plural
from placement.evidence.log import read_log
from placement.evidence.log.types import SessionLog
from placement.evidence.profile import read_profile
from placement.evidence.profile.types import Profile
from placement.providers import display_name
from placement.record import Environment, Record
from placement.runtime.registry import local_registry

if TYPE_CHECKING:
    from placement.jobs.report import Guard


@dataclass(frozen=True)
class Capture:
    """The files, and how to read them. Fields mean what the flags of the same names do."""

    model: Path | None = None
    profile: Path | None = None
    log: Path | None = None
    session: int | None = None
    warmup: int | None = None
    names_only: bool = False
    python: Path | None = None
    custom_ops: Sequence[Path] = ()

    def __post_init__(self) -> None:
        if self.profile is None and self.log is None:
            raise PlacementError("give --profile F, --log F or both")
        needs = {
            "--session": (self.session is not None, self.log, "--log"),
            "--warmup": (self.warmup is not None, self.profile, "--profile"),
            "--python": (self.python, self.model, "a model"),
            "--custom-ops": (self.custom_ops, self.model, "a model"),
        }
        for flag, (given, file, needed) in needs.items():
            if given and file is None:
                raise PlacementError(f"{flag} needs {needed}")
        if (self.warmup or 0) < 0:
            raise PlacementError(f"--warmup must be 0 or more, not {self.warmup}")

    def files(self) -> list[Path]:
        paths = (self.model, self.profile, self.log, self.python, *self.custom_ops)
        return [path for path in paths if path]


def import_capture(capture: Capture, guard: "Guard | None" = None) -> Record:
    log, profile, notes = _read(capture)
    flags = _flags(capture)
    result = Record(
        mode="imported",
        outcome="ok",
        # Neither file says where it was made, and this machine is another.
        environment=Environment(placement=importlib.metadata.version("ort-placement")),
        options=flags,
        command=_command(capture.model, flags),
    )
    if capture.model is None:
        seen, ordered = gather(log, profile, ())
        seen.registry = local_registry(seen)
        listed = list_kernels(seen.log, profile) or []
        assemble(result, None, from_list(None, listed, seen.log), seen)
    else:
        from placement.jobs.tracing import TracedModel

        model = TracedModel(capture.model, capture, guard)
        seen, ordered = gather(log, profile, {node.name for node in model.file.nodes})
        seen.registry = local_registry(seen, capture.python)
        model.report(result, seen)
    result.notes = [*notes, *result.notes, *what_is_missing(log, profile, bool(capture.model))]
    if not ordered:
        for provider in result.providers:
            provider.offered = None
    if not result.kernels and result.outcome == "ok":
        result.verdict = _verdict_without_kernels(result, seen.log, profile)
    return result


def _read(capture: Capture) -> tuple[SessionLog | None, Profile | None, list[str]]:
    """A crash leaves the profile empty and a quiet run the log; the other file is still of use."""
    paths = {"profile": capture.profile, "log": capture.log}
    empty = [kind for kind, path in paths.items() if path and _is_empty(path)]
    notes = []
    if len(empty) == 1 and all(paths.values()):
        paths[empty[0]] = None
        cause = ": ORT writes it only when profiling ends" * (empty == ["profile"])
        notes.append(f"The {empty[0]} is empty{cause}.")
    profile = read_profile(paths["profile"], capture.warmup) if paths["profile"] else None
    if profile and profile.runs and profile.warmup == len(profile.runs):
        raise PlacementError(
            f"--warmup {capture.warmup} leaves nothing of the profile's "
            + plural(len(profile.runs), "run")
        )
    if profile and profile.warmup > 1 and capture.warmup is None:
        notes.append(
            f"The first {profile.warmup:,} of {len(profile.runs):,} runs are slow and count as "
            "warm-up. --warmup N sets another number."
        )
    if paths["log"] is None:
        return None, profile, notes
    log, choice = choose_session(read_log(paths["log"]), profile, capture.session)
    return log, profile, choice + notes


def _is_empty(path: Path) -> bool:
    return path.is_file() and path.stat().st_size == 0


def _flags(capture: Capture) -> dict[str, Any]:
    flags = {
        "profile": capture.profile and _text(capture.profile),
        "log": capture.log and _text(capture.log),
        "session": capture.session,
        "warmup": capture.warmup,
        "names-only": capture.names_only or None,
        "python": capture.python and _text(capture.python),
        "custom-ops": [_text(path) for path in capture.custom_ops] or None,
    }
    return {flag: value for flag, value in flags.items() if value is not None}


def _command(model: Path | None, flags: dict[str, Any]) -> str:
    words = ["placement", "import", *([_text(model)] if model else [])]
    for flag, value in flags.items():
        for item in value if isinstance(value, list) else [value]:
            words += [f"--{flag}"] if item is True else [f"--{flag}", str(item)]
    return shlex.join(words)


def _text(path: Path) -> str:
    return bytes(path).decode(errors="replace")


def _verdict_without_kernels(result: Record, log: SessionLog, profile: Profile | None) -> str:
    if len(log.counts) == 1:
        ((provider, count),) = log.counts.items()
        kernels = "kernels" if count is None else plural(count, "kernel")
        what = f"The log places everything on {display_name(provider)}, as {kernels}"
        found = f"{what} that it does not name."
    elif profile and not profile.runs:
        found = "The profile holds no runs, so it does not show where anything ran."
    else:
        found = "The capture does not show where anything ran."
    missing = [f"{display_name(p.name)} did not load." for p in result.providers if p.detail]
    return " ".join([*missing, found])
