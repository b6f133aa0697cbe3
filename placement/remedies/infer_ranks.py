"""Declare the rank of each tensor that has no shape, for providers that need one to start.

Ranks are inferred from the inputs as the file declares them, so they hold at every size. No size
is written, since ORT would fold it into the graph.
"""

from placement.common.text import plural
from placement.model.copies import add_ranks
from placement.model.protos import all_graphs
from placement.model.shapes import infer_shapes
from placement.remedies.draft import Case, Draft, Refusal


def apply(draft: Draft, case: Case) -> str:
    if case.in_functions:
        draft.inline_functions()
    before = _count_shapes(draft)
    add_ranks(draft.model, infer_shapes(draft.model, {}))
    added = _count_shapes(draft) - before
    if not added:
        raise Refusal("no further rank can be inferred")
    return f"Declared the rank of {plural(added, 'tensor')}"


def _count_shapes(draft: Draft) -> int:
    return sum(
        value.type.tensor_type.HasField("shape")
        for graph in all_graphs(draft.model.graph)
        for value in (*graph.value_info, *graph.output)
    )
