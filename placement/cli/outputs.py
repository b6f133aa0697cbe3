"""Where a record goes: the terminal, the page and the exports."""

import importlib
import sys
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import IO

import click

from placement.cli import fail
from placement.cli.options import Flags, together
from placement.common.errors import PlacementError
from placement.common.files import check_outputs, write_atomically
from placement.common.options import Options
from placement.record import Record

Summariser = Callable[[IO[str], str | None], None]  # takes the stream and the page's name
_STDOUT = "-"
_EXPORTS = {
    "json": "The record.",
    "csv": "A table of the nodes.",
    "markdown": "A summary for a pull request.",
    "dot": "The graph, for Graphviz.",
    "trace": "A typical run, for Perfetto.",
}

output_flags = together(
    click.option(
        "-o", "--output", "html", metavar="F", help="The page. [default: MODEL.placement.html]"
    ),
    click.option("--open", "open_page", is_flag=True, help="Open the page in a browser."),
    *(click.option(f"--{name}", metavar="F", help=text) for name, text in _EXPORTS.items()),
)


class Outputs:
    """Made before the work starts, so that a path that can't be written fails at once."""

    def __init__(
        self,
        flags: Flags,
        source: Path,
        options: Options | None = None,
        other_files: Sequence[Path] = (),
    ) -> None:
        stem = Path(source.name.removesuffix(".gz")).stem.removesuffix(".placement")
        targets: dict[str, str] = {"html": flags["html"] or f"{stem}.placement.html"}
        targets |= {name: flags[name] for name in _EXPORTS if flags[name] is not None}
        if list(targets.values()).count(_STDOUT) > 1:
            raise PlacementError("only one output can go to stdout")
        self._targets = {
            k: to for k, to in targets.items() if to == _STDOUT or not flags.get("dry_run")
        }
        self._open_page = flags["open_page"]
        self._files = [*other_files, *(Path(to) for to in self._targets.values() if to != _STDOUT)]
        if options and options.save_evidence:
            self._files += [options.save_evidence / name for name in ("ort.log", "profile.json")]
        self.protect([source, *(options.input_files() if options else ())])

    def protect(self, inputs: Iterable[Path]) -> None:
        check_outputs(self._files, inputs)

    def prepare(self) -> None:
        """Load the views, in time that would be spent waiting for ORT."""
        for module in ("html", "terminal"):
            importlib.import_module(f"placement.render.{module}")
        importlib.import_module("placement.render.templates").compile_templates("report")

    def deliver(self, record: Record, summarise: Summariser | None = None) -> None:
        from placement.render.terminal import print_summary

        for name, target in self._targets.items():
            write_output(target, _render(name, record))
        page = None if self._targets.get("html") == _STDOUT else self._targets.get("html")
        stream = sys.stderr if _STDOUT in self._targets.values() else sys.stdout
        (summarise or partial(print_summary, record))(stream, page)
        if self._open_page and page:
            open_in_browser(Path(page))


def _render(name: str, record: Record) -> bytes:
    if name == "json":
        return record.to_json()
    text: str = getattr(importlib.import_module(f"placement.render.{name}"), f"render_{name}")(
        record
    )
    return text.encode(errors="replace")


def write_output(target: str, content: bytes) -> None:
    if target == _STDOUT:
        sys.stdout.buffer.write(content)
        sys.stdout.buffer.flush()
    else:
        write_atomically(Path(target), content)


def open_in_browser(page: Path) -> None:
    import webbrowser

    if not webbrowser.open(page.absolute().as_uri()):
        click.echo(f"warning: found no browser to open {page}", err=True)


def exit_if_failed(record: Record) -> None:
    if record.outcome != "ok":
        fail(record.error or record.outcome)
