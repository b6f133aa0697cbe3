"""placement fix"""

import sys
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from placement.cli.options import PATH, Flags, model_flags, read_options, run_flags
from placement.cli.outputs import (
    Outputs,
    _render,
    exit_if_failed,
    open_in_browser,
    output_flags,
    write_output,
)
from placement.errors import PlacementError
from placement.files import check_outputs
from placement.options import Options
from placement.record import is_record
from placement.remedies import ALLOW_LOSSY, FREEZE_DIMS

if TYPE_CHECKING:
    from placement.analysis.fix_result import FixResult


@click.command()
@click.argument("model", type=PATH)
@model_flags
@run_flags
@click.option("--output-model", metavar="F", type=PATH, help="Where the fixed model goes.")
@click.option("--dry-run", is_flag=True, help="Try everything, and write no file.")
@click.option(ALLOW_LOSSY, is_flag=True, help="Also try remedies that can change results.")
@click.option(FREEZE_DIMS, is_flag=True, help="Fix the sizes given by --dim and --shape.")
@click.option(
    "--budget",
    metavar="S",
    type=float,
    default=30,
    show_default=True,
    help="Seconds for the search of options; 0 skips it.",
)
@output_flags
def fix(model: Path, budget: float, allow_lossy: bool, freeze_dims: bool, **flags: Any) -> None:
    """Try remedies on MODEL, and keep those that ONNX Runtime shows to help.

    Each is tried by a run where the providers load, and otherwise by a plan.
    """
    from placement.jobs.fix import fix_model

    if is_record(model):
        raise PlacementError(f"{model} is not a model; placement fix needs the ONNX file")
    options = read_options(flags)
    if not budget >= 0:
        raise PlacementError(f"--budget must be 0 or more, not {budget:g}")
    if freeze_dims and not (options.inputs.dims or options.inputs.shapes):
        raise PlacementError(f"{FREEZE_DIMS} needs sizes: give --dim NAME=N or --shape INPUT:1x8")
    outputs = _FixOutputs(flags, model, options)
    allowed = [ALLOW_LOSSY] * allow_lossy + [FREEZE_DIMS] * freeze_dims
    result = fix_model(model, options, outputs.model, allowed, budget, outputs.protect)
    outputs.deliver_result(result)
    exit_if_failed(result.after)


class _FixOutputs(Outputs):
    def __init__(self, flags: Flags, source: Path, options: Options) -> None:
        from placement.jobs.fix.publish import data_file

        model: Path | None = flags["output_model"]
        if model and (str(model) == "-" or (model.exists() and not model.is_file())):
            raise PlacementError(f"--output-model takes the name of a file, and {model} is not one")
        if not model and (flags["html"] or "").lower().endswith(".onnx"):
            raise PlacementError(
                f"-o is the page; for the model, give --output-model {flags['html']}"
            )
        self._dry_run = flags["dry_run"]
        self._model_files = [model, data_file(model)] if model else []
        self.model = None if self._dry_run else model
        super().__init__(flags, source, options)

    def protect(self, inputs: Iterable[Path]) -> None:
        if not self._dry_run:
            check_outputs([*self._model_files, *self._files], inputs)

    def deliver_result(self, result: "FixResult") -> None:
        from placement.render.fix import page_notes, print_fix

        result.after.notes[:0] = page_notes(result)
        targets = {k: to for k, to in self._targets.items() if to == "-" or not self._dry_run}
        for name, target in targets.items():
            write_output(target, _render(name, result.after))
        page = None if targets.get("html") == "-" else targets.get("html")
        unsaved = "this is a dry run" if self._dry_run else "name a file with --output-model"
        print_fix(result, sys.stderr if "-" in targets.values() else sys.stdout, page, unsaved)
        if self._open_page and page:
            open_in_browser(Path(page))
