"""A comparison as Markdown."""

from placement.record.compare import Comparison
from placement.render.compare import phrases
from placement.render.compare.tables import all_tables
from placement.render.markdown_syntax import code, escape, table


def render_markdown(comparison: Comparison) -> str:
    blocks = [
        f"## placement compare: {code(phrases.title_of(comparison))}",
        f"**{escape(comparison.verdict)}**",
    ]
    for data in all_tables(comparison):
        header, *rows = (list(map(escape, row)) for row in (data.header, *data.rows))
        blocks.append(table(header, rows, data.text_columns))
    items = [
        f"**{escape(', '.join(labels))}** ({entry.status}): {escape(entry.error or '')}"
        for labels, entry in phrases.list_left_out(comparison)
    ]
    items += map(escape, [*comparison.conclusions, *phrases.all_notes(comparison)])
    blocks.append("\n".join(f"- {item}" for item in items))
    if comparison.timed:
        inputs = f"Inputs: {phrases.describe_inputs(comparison)}."
        blocks.append(escape(f"{inputs} {phrases.describe_method(comparison)}"))
    return "\n\n".join(filter(None, blocks)) + "\n"
