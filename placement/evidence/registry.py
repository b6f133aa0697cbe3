"""The kernels that a build of ORT has. Operators are keyed by type, then by domain."""

from msgspec import Struct

OPEN_ENDED = 2**31 - 1


class KernelDef(Struct, array_like=True):
    first: int  # versions of the operator
    last: int
    types: dict[str, list[str]]  # a constraint, such as T, to its types: float, seq(tensor(float))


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
    source: str = "own"
