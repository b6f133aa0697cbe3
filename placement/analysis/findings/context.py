"""What a finding may look at."""

from dataclasses import dataclass

from placement.analysis.kernels.types import FinalGraph
from placement.analysis.observations import Observations
from placement.evidence.log.types import Remark
from placement.model.graph import Graph
from placement.providers import CPU, TENSORRT
from placement.record import Provider, Record


@dataclass(slots=True)
class Context:
    record: Record  # complete but for its findings, answers and verdict
    file: Graph | None
    final: FinalGraph  # its kernels are the record's, in the same order
    seen: Observations

    def active_providers(self) -> list[Provider]:
        """The providers that had a turn, in order."""
        left_out = self.seen.missing_shape and not self.seen.missing_shape.inferred
        return [
            provider
            for provider in self.record.providers
            if provider.status == "active" and not (left_out and provider.name == TENSORRT)
        ]

    def accelerators(self) -> list[str]:
        return [provider.name for provider in self.active_providers() if provider.name != CPU]

    def evidence(self, provider: str | None, otherwise: str) -> str:
        """Nothing is surer than the prediction that it rests on."""
        predicted = any(
            p.name == provider and p.basis == "predicted" for p in self.active_providers()
        )
        return "predicted" if predicted and otherwise != "unknown" else otherwise

    def remarks(self, *kinds: str) -> list[Remark]:
        return [remark for remark in self.seen.log.remarks if remark.kind in kinds]

    def run_us(self) -> float:
        """What shares are shares of. 0 if nothing was timed."""
        return sum(row.us for row in self.record.timing.shares) if self.record.timing else 0.0
