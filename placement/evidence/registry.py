"""The kernels that a build of ORT has. Operators are keyed by type, then by domain."""

from msgspec import Struct

OPEN_ENDED = 2**31 - 1


class KernelDef(Struct, array_like=True):
    first: int  # versions of the operator
    last: int
    types: dict[str, list[str]]  # a constraint, such as T, to its types: float, seq(tensor(float))
    # Positions that it reads or writes in CPU memory. Only the tables know them.
    host_inputs: tuple[int, ...] = ()
    host_outputs: tuple[int, ...] = ()


class Schema(Struct, array_like=True):
    """One revision of an operator. A parameter is its name and its type constraint."""

    since: int
    inputs: list[tuple[str, str]]
    outputs: list[tuple[str, str]]


class Registry(Struct):
    version: str  # of ORT
    kernels: dict[str, dict[str, dict[str, list[KernelDef]]]]  # by provider
    schemas: dict[str, dict[str, list[Schema]]]  # oldest first
    # own: of the ORT that placed the nodes. local: of this machine's, for evidence from another.
    # probed: pieced together from one-node models, and only for the operators that were missed.
    # tables: shipped with placement, and made from that release's wheel.
    source: str = "own"


class Release(Struct):
    """A release of ORT, as the tables have it."""

    registry: Registry  # CPU's kernels too
    needs: str  # what its PyPI wheel for GPUs links, such as CUDA 12
    opset: int  # the newest that it loads
    ir_version: int
    basic_optimizers: list[str]  # those that run before the partition

    @property
    def version(self) -> str:
        return self.registry.version
