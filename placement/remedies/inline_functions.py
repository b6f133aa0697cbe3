"""Put each local function's body in place of its calls, for providers that can't look inside."""

from placement.common.text import plural
from placement.remedies import Remedy
from placement.remedies.editor import ModelEditor, Refusal, Target


def _inline(editor: ModelEditor, target: Target) -> str:
    count = len(editor.model.functions)
    if not count:
        raise Refusal("the model has no local functions")
    editor.inline_functions()
    editor.remarks.clear()
    return f"Inlined {plural(count, 'local function')}"


# It answers no finding, but a session that fails.
INLINE = Remedy("inline_functions", "Inline local functions", _inline)
