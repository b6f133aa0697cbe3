"""placement report"""

from pathlib import Path
from typing import Any

import click

from placement.cli import CHECK_FAILED, fail
from placement.cli.options import PATH, evidence_flag, read_options, refuse_model_flags, run_flags
from placement.cli.outputs import Outputs, exit_if_failed, output_flags
from placement.providers import display_name
from placement.record import is_record, load


@click.command()
@click.argument("model", type=PATH)
@run_flags
@click.option("--strict", is_flag=True, help="Exit with 1 if a requested provider does not load.")
@click.option("--no-plan", is_flag=True, help="Don't add a plan when TensorRT or CUDA is missing.")
@output_flags
@evidence_flag
def report(model: Path, strict: bool, no_plan: bool, **flags: Any) -> None:
    """Run MODEL and show where each node ran, why, and at what cost.

    Given a record instead of a model, render it again.
    """
    from placement.jobs.report import report_model

    if is_record(model):
        refuse_model_flags(model)
        outputs = Outputs(flags, model)
        record = load(model)
        outputs.deliver(record)
    else:
        options = read_options(flags)
        outputs = Outputs(flags, model, options.input_files())
        record = report_model(model, options, not no_plan, outputs.protect, outputs.prepare)
        outputs.deliver(record)
        exit_if_failed(record)
    missing = [display_name(p.name) for p in record.providers if p.status != "active"]
    if strict and missing:
        fail(f"--strict: {', '.join(missing)} did not load", CHECK_FAILED)
