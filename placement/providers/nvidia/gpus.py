"""The machine's NVIDIA GPUs, as nvidia-smi lists them."""

import subprocess

from placement.record.doctor import Gpu

_QUERY = "--query-gpu=driver_version,memory.total,memory.used,utilization.gpu,name"
_MEBIBYTE = 1 << 20


def list_gpus() -> list[Gpu]:
    """Empty when there is no driver, or it does not answer."""
    try:
        answer = subprocess.run(
            ["nvidia-smi", _QUERY, "--format=csv,noheader,nounits"],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=10,
        ).stdout
    except (OSError, subprocess.TimeoutExpired):
        return []
    # The status is not checked: one broken GPU fails the command, and the others are still listed.
    rows = ([field.strip() for field in line.split(",", 4)] for line in answer.splitlines())
    return [_gpu(*row) for row in rows if len(row) == 5 and row[0][:1].isdigit()]


def _gpu(driver: str, total: str, used: str, percent: str, name: str) -> Gpu:
    # A figure that a GPU does not have reads "[N/A]" or "[Not Supported]".
    return Gpu(
        name=name,
        driver=driver,
        memory_bytes=int(total) * _MEBIBYTE if total.isdecimal() else None,
        used_bytes=int(used) * _MEBIBYTE if used.isdecimal() else None,
        utilisation=int(percent) / 100 if percent.isdecimal() else None,
    )
