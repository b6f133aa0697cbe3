"""Where the results of compare, diff and check go."""

import sys
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import IO

import click

from placement.cli.options import Flags, together
from placement.cli.outputs import open_in_browser, write_output
from placement.common.errors import PlacementError
from placement.common.files import check_outputs

_STDOUT = "-"


def document_flags(page: str, json: str) -> Callable[[Callable[..., None]], Callable[..., None]]:
    return together(
        click.option("-o", "--output", "html", metavar="F", help=page),
        click.option("--open", "open_page", is_flag=True, help="Open the page in a browser."),
        click.option("--json", metavar="F", help=json),
        click.option("--markdown", metavar="F", help="A summary for a pull request."),
    )


class Documents:
    """Made before the work starts, so that a path that can't be written fails at once."""

    def __init__(self, flags: Flags, inputs: Iterable[Path], page_after: Path | None) -> None:
        """Without -o, the page is named after `page_after`, or not written."""
        self._targets: dict[str, str] = {
            name: flags[name] for name in ("html", "json", "markdown") if flags[name] is not None
        }
        if page_after:
            stem = page_after.stem.removesuffix(".placement")
            self._targets.setdefault("html", f"{stem}.placement.html")
        if list(self._targets.values()).count(_STDOUT) > 1:
            raise PlacementError("only one output can go to stdout")
        self._open_page = flags["open_page"]
        self.protect(inputs)

    @property
    def page(self) -> str | None:
        target = self._targets.get("html")
        return None if target == _STDOUT else target

    @property
    def summary_stream(self) -> IO[str]:
        return sys.stderr if _STDOUT in self._targets.values() else sys.stdout

    def protect(self, inputs: Iterable[Path]) -> None:
        files = [Path(target) for target in self._targets.values() if target != _STDOUT]
        check_outputs(files, inputs)

    def write(self, renderers: Mapping[str, Callable[[], str | bytes]]) -> None:
        for name, target in self._targets.items():
            content = renderers[name]()
            write_output(
                target, content.encode(errors="replace") if isinstance(content, str) else content
            )
        if self._open_page and self.page:
            open_in_browser(Path(self.page))
