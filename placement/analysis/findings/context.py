"""What a finding may look at."""

import shlex
from dataclasses import dataclass

from placement import providers
from placement.analysis.kernels.types import FinalGraph
from placement.analysis.observations import Observations
from placement.evidence.log.types import Remark, SessionLog
from placement.model.graph import Graph
from placement.providers import CPU
from placement.record import Finding, Provider, Record


@dataclass(slots=True)
class Context:
    record: Record  # complete but for its findings, answers and verdict
    file: Graph | None
    final: FinalGraph  # its kernels are the record's, in the same order
    observed: Observations

    @property
    def log(self) -> SessionLog:
        return self.observed.log

    def active_providers(self) -> list[Provider]:
        """Those that had a turn, in order."""
        shape = self.observed.missing_shape
        left_out = shape.provider if shape and not shape.inferred else None
        return [p for p in self.record.providers if p.status == "active" and p.name != left_out]

    def model_argument(self) -> str:
        return model_argument(self.record)

    def advice_for(self, finding: Finding) -> str:
        """That of the first provider which knows better than the general cause does."""
        active = (provider for provider in providers.ALL if provider.name in self.accelerators())
        return next(filter(None, (p.advise(finding, self) for p in active)), finding.advice)

    def accelerators(self) -> list[str]:
        return [provider.name for provider in self.active_providers() if provider.name != CPU]

    def evidence(self, provider: str | None, otherwise: str) -> str:
        """Nothing is surer than the prediction that it rests on."""
        predicted = any(
            p.name == provider and p.basis == "predicted" for p in self.active_providers()
        )
        return "predicted" if predicted and otherwise != "unknown" else otherwise

    def remarks(self, *kinds: str) -> list[Remark]:
        return [remark for remark in self.observed.log.remarks if remark.kind in kinds]

    def run_us(self) -> float:
        """What shares are shares of. 0 if nothing was timed."""
        return sum(row.us for row in self.record.timing.shares) if self.record.timing else 0.0


def model_argument(record: Record) -> str:
    return shlex.quote(record.model.path or record.model.name) if record.model else "MODEL"
