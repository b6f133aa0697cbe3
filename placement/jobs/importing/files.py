"""The files that `placement import` is given, and the flags that say how to read them."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from placement.common.errors import PlacementError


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
