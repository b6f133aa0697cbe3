"""Small pieces of the terminal summaries of compare, diff and check."""

from collections.abc import Iterable

from rich.console import RenderableType
from rich.table import Table
from rich.text import Text

from placement.common.text import printable


def labelled(rows: Iterable[tuple[str | Text, RenderableType]]) -> Table:
    """Plain strings are made safe here; anything else must be safe already."""
    table = Table.grid(padding=(0, 2))
    table.add_column(min_width=7, no_wrap=True)
    table.add_column(overflow="fold")
    for label, text in rows:
        table.add_row(
            Text(printable(label), "dim") if isinstance(label, str) else label,
            printable(text) if isinstance(text, str) else text,
        )
    return table


def page_line(page: str | None) -> list[Text]:
    """Never wrapped, so that the path can be clicked."""
    line = Text.assemble(("Page     ", "dim"), printable(page or ""))
    line.overflow, line.no_wrap = "ignore", True
    return [line] if page else []
