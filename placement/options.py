"""What the user asked for. Every command that runs or plans a model takes the same options."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

OPT_LEVELS = ("disable", "basic", "extended", "all")


@dataclass(frozen=True)
class ProviderRequest:
    name: str  # ORT's full name, or a plugin's own
    options: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class InputOptions:
    """How to feed the model. What these leave open is generated."""

    dims: Mapping[str, int] = field(default_factory=dict)
    shapes: Mapping[str, Sequence[int]] = field(default_factory=dict)
    # An .npz file, a test_data_set_N folder, or values from Python.
    given: Path | Mapping[str, Any] | None = None
    # Fills, as typed: one value for every element, or one for each.
    values: Mapping[str, Sequence[str]] = field(default_factory=dict)
    seed: int = 0


@dataclass(frozen=True)
class Options:
    # None asks for those of TensorRT, CUDA and CPU that the build has.
    providers: Sequence[ProviderRequest] | None = None
    # By full provider name; they apply on top of each request's own.
    provider_options: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    session_options: Mapping[str, str] = field(default_factory=dict)
    inputs: InputOptions = field(default_factory=InputOptions)
    initializers: Mapping[str, Path] = field(default_factory=dict)
    warmup: int = 3
    iterations: int = 10
    sync: bool = False
    threads: int | None = None
    opt_level: str = "all"
    timeout: float | None = None
    python: Path | None = None
    plugins: Sequence[Path] = ()
    custom_ops: Sequence[Path] = ()
    save_evidence: Path | None = None
