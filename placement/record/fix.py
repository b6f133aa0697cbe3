"""What `placement fix` did, for its summary."""

from dataclasses import dataclass, field
from pathlib import Path

from placement.common.options import Options
from placement.record import Record
from placement.record.compare import OutputDifference, Ratio

UNSAVED = "FIXED.onnx"  # stands for a fixed model that has no file of its own yet


@dataclass(frozen=True)
class SpeedTest:
    """Two set-ups, timed in turns."""

    old_us: float
    new_us: float
    ratio: Ratio


@dataclass(frozen=True)
class Kept:
    text: str
    caveat: str = ""  # how it can change results; none if it is exact
    speed_test: SpeedTest | None = None  # against the set-up just before it


@dataclass(frozen=True)
class Unfixed:
    subject: str
    reason: str


@dataclass(frozen=True)
class SourceEdit:
    """PyTorch that exports without an operator that fell back."""

    lines: list[str]  # of the user's that made it, each with its place
    function: str  # to call there
    code: str  # which defines it


@dataclass
class FixResult:
    before: Record
    after: Record
    options: Options  # to run the result with
    remedies: list[Kept] = field(default_factory=list)
    settings: list[Kept] = field(default_factory=list)  # what the search kept
    unfixed: list[Unfixed] = field(default_factory=list)
    source_edits: list[SourceEdit] = field(default_factory=list)
    differences: list[OutputDifference] = field(default_factory=list)  # of each output, the worst
    compared_runs: int = 0
    speed_test: SpeedTest | None = None
    model_bytes: int | None = None  # of the fixed model
    written: list[Path] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
