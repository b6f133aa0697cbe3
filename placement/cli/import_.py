"""placement import"""

from pathlib import Path
from typing import Any

import click

from placement.cli.options import PATH
from placement.cli.outputs import Outputs, exit_if_failed, output_flags
from placement.errors import PlacementError


@click.command("import")
@click.argument("model", type=PATH, required=False)
@click.option("--profile", metavar="F", type=PATH, help="ORT's profile, as JSON.")
@click.option("--log", metavar="F", type=PATH, help="ORT's log, best at verbose level.")
@click.option("--session", metavar="N", type=int, help="One of the log's sessions, from 1.")
@click.option("--warmup", metavar="N", type=int, help="Runs to leave out. [default: by times]")
@output_flags
def import_(
    model: Path | None,
    profile: Path | None,
    log: Path | None,
    session: int | None,
    warmup: int | None,
    **flags: Any,
) -> None:
    """Report on a profile or a log that was captured elsewhere.

    Either file is enough. The other, and MODEL, each add detail.
    """
    from placement.jobs.importing import import_capture

    sources = [path for path in (model, profile, log) if path]
    if profile is None and log is None:
        raise PlacementError("give --profile F, --log F or both")
    outputs = Outputs(flags, sources[0])
    outputs.protect(sources)
    record = import_capture(model, profile, log, session, warmup, outputs.protect)
    outputs.deliver(record)
    exit_if_failed(record)
