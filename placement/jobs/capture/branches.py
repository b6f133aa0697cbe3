"""Which branch of an If ran, where the kernels of both look the same in the profile."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import permutations
from pathlib import Path
from typing import Any

from placement.analysis.kernels.types import FinalGraph
from placement.analysis.lineage.operators import RANDOM
from placement.analysis.timing import join_profile
from placement.common.errors import PlacementError
from placement.common.options import ProviderRequest
from placement.evidence.profile.reader import read_profile
from placement.evidence.profile.types import Profile
from placement.jobs.loaded_model import LoadedModel
from placement.model.edits import load_editable
from placement.model.graph import Graph, Scope
from placement.model.graph_builder import build_graph
from placement.model.protos import all_nodes
from placement.providers import CPU
from placement.providers.options import for_second_look
from placement.runtime.ort import Ort

_STEP = "finding which branch ran"


def mark_untaken_branches(
    ort: Ort,
    model: LoadedModel,
    graph: Graph,
    final: FinalGraph,
    profile: Profile | None,
    feed: Mapping[str, Any],
) -> None:
    """A copy with a name for every node runs once on CPU. The same inputs take the same way."""
    in_branches = [k for k in final.kernels if k.parent and k.parent.op == "If" and k.members]
    if not (profile and in_branches) or any(node.op in RANDOM for node in graph.nodes):
        return
    if join_profile(final.kernels, profile).keys() >= set(in_branches):
        return
    try:
        untaken = _untaken_branches(ort, model, graph, feed)
    except PlacementError:  # the kernels stay without times, which the record's notes say
        return
    for kernel in in_branches:
        kernel.untaken = kernel.members[0].scope in untaken


def _untaken_branches(
    ort: Ort, model: LoadedModel, graph: Graph, feed: Mapping[str, Any]
) -> set[Scope]:
    proto = load_editable(model.file.path)
    for number, node in enumerate(all_nodes(proto.graph.node)):
        node.name = f"node {number}"
    names = dict(zip(graph.nodes, (node.name for node in build_graph(proto).nodes), strict=True))
    copy = model.save_copy(proto, ort.worker.folder / "branches.onnx")
    options = replace(for_second_look(ort.options), opt_level="disable", session_options={})
    ort.restart_if_dead()
    ort.begin_session(copy, [ProviderRequest(CPU)], options, profile=True)
    ort.await_session(_STEP)
    ort.set_feed(feed)
    ort.run(1, _STEP)
    profile = read_profile(Path(ort.worker.call("session.end_profiling", step=_STEP)))
    calls = {kernel.label: kernel.calls for kernel in profile.kernels}
    # Nodes that ORT inlines or expands lose their names, so the calls are counted: a branch was
    # never taken if the other one ran as often as their If did.
    untaken: set[Scope] = set()
    for owner in (node for node in graph.nodes if node.op == "If" and not node.call):
        for branch, other in permutations(owner.bodies.values()):
            counts = (calls.get(names[node]) for node in other.nodes if not node.call)
            if names[owner] in calls and calls[names[owner]] in counts:
                untaken.add(branch)
    return set() if profile.truncated else untaken
