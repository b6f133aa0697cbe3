"""What NVIDIA's providers share: the driver, the libraries, and stand-ins for both."""

from pathlib import Path
from typing import TYPE_CHECKING

from placement.providers.base import ExecutionProvider, Explanation
from placement.record.doctor import Gpu

if TYPE_CHECKING:
    from placement.providers.nvidia.libraries import Survey
    from placement.runtime.ort import Installation, StandIns

CUDA, TENSORRT = "CUDAExecutionProvider", "TensorrtExecutionProvider"
WORKER = "providers.nvidia.worker"
# Addresses in the user's process, and the choice among devices, of which the stand-ins have one.
DEVICE_OPTIONS = "device_id|(has_)?user_compute_stream|gpu_external_(alloc|free|empty_cache)"


class NvidiaProvider(ExecutionProvider):
    def gpus(self) -> list[Gpu]:
        from placement.providers.nvidia.gpus import list_gpus

        return list_gpus()

    def explain_load_failure(
        self, installation: "Installation", error: str, libraries: "Survey | None"
    ) -> Explanation | None:
        from placement.providers.nvidia.diagnosis import explain_load_failure

        return explain_load_failure(self.name, installation, error, libraries)

    def explain_run_failure(
        self, installation: "Installation", error: str, libraries: "Survey"
    ) -> Explanation | None:
        from placement.providers.nvidia.diagnosis import explain_run_failure

        return explain_run_failure(installation, error, libraries)

    def stand_ins(self, python: Path | None) -> "StandIns | None":
        from placement.providers.nvidia import standins

        return standins.prepare(python) if self.plan_basis else None
