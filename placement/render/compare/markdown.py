"""A comparison as Markdown."""

from placement.record.compare import Comparison
from placement.render.compare import words
from placement.render.compare.tables import all_sheets
from placement.render.markup import code, escape, table


def render_markdown(comparison: Comparison) -> str:
    blocks = [
        f"## placement compare: {code(words.title_of(comparison))}",
        f"**{escape(comparison.verdict)}**",
    ]
    for sheet in all_sheets(comparison):
        header, *rows = (list(map(escape, row)) for row in (sheet.header, *sheet.rows))
        blocks.append(table(header, rows, sheet.text_columns))
    items = [
        f"**{escape(', '.join(labels))}** ({entry.status}): {escape(entry.error or '')}"
        for labels, entry in words.list_left_out(comparison)
    ]
    items += map(escape, [*comparison.conclusions, *words.all_notes(comparison)])
    blocks.append("\n".join(f"- {item}" for item in items))
    if comparison.timed:
        inputs = f"Inputs: {words.describe_inputs(comparison)}."
        blocks.append(escape(f"{inputs} {words.describe_method(comparison)}"))
    return "\n\n".join(filter(None, blocks)) + "\n"
