"""What `placement compare` found. docs/compare.schema.json is generated from this file.

Readers ignore fields that they don't know. Times are microseconds unless the name says otherwise.
What is not known is null.
"""

import os
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from placement.errors import PlacementError
from placement.files import write_atomically

FORMAT = 1
_MOST_THREADS = 4096


class Trial(Struct, kw_only=True):
    """What to time, besides the models and the providers."""

    rounds: int = 20
    dimension: str | None = None  # the one that is swept
    sizes: list[int] = []
    concurrency: list[int] = []
    max_batch: int | None = None
    max_wait_s: float = 0.01
    duration_s: float = 1.0  # of the load at each concurrency
