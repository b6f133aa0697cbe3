"""The report as one offline page."""

import html

from placement.providers import display_name
from placement.record import Record
from placement.render.overview import LAUNCH_NOTE, title_of
from placement.render.page.views import Changes, build_views
from placement.render.palette import assign_colours, providers_in
from placement.render.templates import render_page

REPORT_SCRIPT = "report/main.js"


def render_html(record: Record, *, changes: Changes | None = None) -> str:
    views = build_views(record, changes)
    colours = assign_colours(name for view in views for name in providers_in(view.record))
    return render_page(
        "report/report.html",
        style="report/report.css",
        script=REPORT_SCRIPT,
        data={
            "record": record,
            "views": [view.script_data() for view in views],
            "providers": {name: [display_name(name), colour] for name, colour in colours.items()},
            "launchNote": LAUNCH_NOTE,
        },
        title=title_of(record),
        views=views,
        colours=colours,
        changes=changes,
        launch_note=LAUNCH_NOTE,
    )


def render_frame(record: Record) -> str:
    """The page for a notebook, which it can neither read nor restyle."""
    return (
        f'<iframe title="{html.escape(title_of(record))}" sandbox="allow-scripts" '
        'style="width: 100%; height: 760px; border: 1px solid #8884; border-radius: 8px" '
        f'srcdoc="{html.escape(render_html(record))}"></iframe>'
    )
