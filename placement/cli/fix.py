"""placement fix"""

from pathlib import Path
from typing import Any

import click

from placement.cli.options import PATH, model_flags, run_flags
from placement.errors import PlacementError


@click.command()
@click.argument("model", type=PATH)
@model_flags
@run_flags
@click.option("--output-model", metavar="F", type=PATH, help="Where the fixed model goes.")
@click.option("--dry-run", is_flag=True, help="Try everything, and write no file.")
@click.option("--allow-lossy", is_flag=True, help="Also try remedies that can change results.")
@click.option("--freeze-dims", is_flag=True, help="Fix the sizes given by --dim and --shape.")
@click.option("--budget", metavar="S", type=float, default=30, help="For the search of options.")
def fix(model: Path, **flags: Any) -> None:
    """Try remedies on MODEL, and keep those that ONNX Runtime shows to help."""
    raise PlacementError("placement fix is not built yet")
