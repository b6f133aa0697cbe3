"""placement doctor"""

from pathlib import Path

import click


@click.command()
@click.option(
    "--python",
    type=click.Path(path_type=Path),
    metavar="PATH",
    help="Examine this interpreter's environment instead of placement's own.",
)
@click.option(
    "--providers",
    metavar="LIST",
    multiple=True,
    help="Try these, such as trt,cuda. Default: TensorRT, CUDA and all that the environment has.",
)
@click.option(
    "--plugin",
    "plugins",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    metavar="LIB",
    multiple=True,
    help="Also try this plugin provider library.",
)
@click.option("--json", "json_file", metavar="F", help="Write the findings as JSON; - is stdout.")
def doctor(
    python: Path | None,
    providers: tuple[str, ...],
    plugins: tuple[Path, ...],
    json_file: str | None,
) -> None:
    """Which providers load here, and what stops the others."""
    from placement.common.files import check_outputs, write_atomically
    from placement.jobs.doctor import examine
    from placement.providers import parse_providers
    from placement.render.doctor import render_checkup
    from placement.runtime.process import find_interpreter

    if len(providers) > 1:
        raise click.UsageError("give --providers once, as a list: --providers trt,cuda")
    target = None if json_file in (None, "-") else Path(str(json_file))
    check_outputs(filter(None, [target]), [*plugins, Path(find_interpreter(python))])
    checkup = examine(
        python,
        parse_providers(providers[0]) if providers else None,
        [plugin.absolute() for plugin in plugins],
    )
    if target:
        write_atomically(target, checkup.to_json())
    elif json_file:
        click.echo(checkup.to_json(), nl=False)
    click.echo(render_checkup(checkup), err=json_file == "-")
