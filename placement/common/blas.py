"""Loads numpy without the cost of its OpenBLAS threads. The worker uses this too."""

import importlib
import os

_SPIN = "OPENBLAS_THREAD_TIMEOUT"


def import_numpy() -> None:
    """Each thread would spin for 0.1 s, on a core that ORT or our other imports need.

    OpenBLAS reads the variable as it loads, so no other library or process sees it.
    """
    if _SPIN in os.environ:
        return
    os.environ[_SPIN] = "4"  # the least, as a power of two in cycles
    try:
        importlib.import_module("numpy")
    finally:
        del os.environ[_SPIN]
