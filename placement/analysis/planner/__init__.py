"""ORT's partition, worked out from a release's kernel tables with no provider loaded.

It starts from the basic graph, which any build of ORT can make: the model after the optimisers
that come before the partition. Of those that come after it, only two are followed.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import onnx

from placement.analysis.kernels.compiled import rebase
from placement.analysis.kernels.types import FinalGraph
from placement.analysis.lineage import trace
from placement.analysis.observations import Failure
from placement.analysis.planner.final_graph import build_final_graph, write_log
from placement.analysis.planner.partitioner import Partitioner
from placement.analysis.planner.restore import restore_functions
from placement.common.options import ProviderRequest
from placement.evidence.log.types import ParserRefusal, SessionLog
from placement.evidence.registry import Release
from placement.model.graph import Graph


@dataclass(frozen=True)
class Prediction:
    final: FinalGraph
    log: SessionLog  # what ORT would log, without the text
    refusals: list[ParserRefusal]
    failure: Failure | None = None
    missing_shape: tuple[str, str] | None = None  # a provider, and the tensor that would stop it


def predict(
    file: Graph,
    basic: onnx.ModelProto,
    release: Release,
    requests: Sequence[ProviderRequest],
    opt_level: str,
) -> Prediction:
    """`basic` is left as it is. The requests end with CPU."""
    partition = Partitioner(restore_functions(basic, file), file, release, requests)
    partition.run()
    failure, fuses = partition.failure(), opt_level in ("extended", "all")
    final = FinalGraph() if failure else build_final_graph(partition, fuses)
    log = write_log(final, partition.passed_over)
    if not failure:
        final = rebase(final, trace(file, partition.graph))
    return Prediction(final, log, partition.refusals, failure, partition.missing_shape)
