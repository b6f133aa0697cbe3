"""What a finding may look at."""

from dataclasses import dataclass

from placement.analysis.kernels.types import FinalGraph
from placement.analysis.observations import Observations
from placement.model.graph import Graph
from placement.record import Record


@dataclass(slots=True)
class Situation:
    record: Record  # complete but for its findings, answers and verdict
    file: Graph | None
    final: FinalGraph  # its kernels are the record's, in the same order
    seen: Observations
