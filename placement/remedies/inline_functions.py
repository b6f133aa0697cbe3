"""Put each local function's body in place of its calls, for providers that can't look inside."""

from placement.common.text import plural
from placement.remedies.draft import Case, Draft, Refusal


def apply(draft: Draft, case: Case) -> str:
    count = len(draft.model.functions)
    if not count:
        raise Refusal("the model has no local functions")
    draft.inline_functions()
    draft.remarks.clear()
    return f"Inlined {plural(count, 'local function')}"
