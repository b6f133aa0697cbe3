"""A comparison in the terminal."""

from collections.abc import Iterator
from typing import IO

from rich.console import RenderableType
from rich.table import Table
from rich.text import Text

from placement.common.text import printable
from placement.record.compare import Comparison
from placement.render.compare import phrases
from placement.render.compare.tables import TextTable, all_tables
from placement.render.console import labelled, page_line, print_lines


def print_comparison(comparison: Comparison, stream: IO[str], page: str | None) -> None:
    print_lines(stream, [*_parts(comparison), *page_line(page)])


def _parts(comparison: Comparison) -> Iterator[RenderableType]:
    title = Text(printable(phrases.title_of(comparison)), "bold")
    if environment := comparison.environment:
        build = " + ".join(environment.ort_distributions) or environment.ort_version
        title.append(printable(f"  {build} in {environment.python}"), "dim not bold")
    yield title
    yield Text(printable(comparison.verdict), "bold")
    winner = None if comparison.winner is None else comparison.configurations[comparison.winner]
    for data in all_tables(comparison):
        yield ""
        yield _rich_table(data, winner.label if winner else None)
    left_out = [
        (Text(entry.status, "bold red"), _why(", ".join(labels), entry.error or "", entry.advice))
        for labels, entry in phrases.list_left_out(comparison)
    ]
    if left_out:
        yield ""
        yield labelled(left_out)
    rows = [("Result", sentence) for sentence in comparison.conclusions]
    rows += [("Note", note) for note in phrases.all_notes(comparison)]
    if comparison.timed:
        rows.append(("Inputs", phrases.describe_inputs(comparison)))
        rows.append(("Method", phrases.describe_method(comparison)))
    yield ""
    yield labelled(rows)


def _why(label: str, error: str, advice: str) -> Text:
    text = Text.assemble((printable(label), "bold"), "\n", printable(error))
    return text.append(f"\n{printable(advice)}", "dim") if advice else text


def _rich_table(data: TextTable, winner: str | None) -> Table:
    table = Table(box=None, pad_edge=False, header_style="dim")
    for place, heading in enumerate(data.header):
        is_text = place < data.text_columns
        table.add_column(
            printable(heading),
            justify="left" if is_text else "right",
            no_wrap=not is_text,
            overflow="fold",
        )
    for label, *cells in data.rows:
        name = Text(printable(label), "bold green" if label == winner else "")
        table.add_row(name, *map(printable, cells))
    return table
