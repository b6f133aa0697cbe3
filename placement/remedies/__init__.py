"""The catalogue of remedies. A module of this package, or of `rewrites`, adds its own."""

import importlib
import pkgutil
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from placement.remedies.editor import ModelEditor, Target

ALLOW_LOSSY, FREEZE_DIMS = "--allow-lossy", "--freeze-dims"
# The findings that say that a provider does not take a node as it is written.
REFUSALS = frozenset(
    {"no_kernel", "kernel_not_found", "opset_gap", "type_gap", "attribute", "quantized", "refused"}
)
EXPANDED = "expanded"  # stands for a finding: ORT expands the node, and runs parts of it on CPU
# When a remedy is tried. A lossy one gets only what the exact ones leave.
FIRST, WHOLE_MODEL, CASTS, REWRITES, FUNCTION_BODIES, LOSSY = range(6)


@dataclass(frozen=True, eq=False)
class Remedy:
    name: str
    title: str  # {op} stands for the operator
    apply: Callable[["ModelEditor", "Target"], str]  # says what it did, or raises Refusal
    kinds: Collection[str] = ()  # of the findings that it answers
    ops: Collection[str] | None = None  # None for any
    flag: str | None = None  # without which it is not tried
    caveat: str = ""  # how it can change results
    ulps: float | None = None  # its largest error in units in the last place, which tests hold
    turn: int = WHOLE_MODEL
    whole_model: bool = True  # as against the finding's nodes alone
    # The variants worth trying for an operator and a finding's facts, best first.
    choices: Callable[[str, Mapping[str, Any]], list[Any]] = lambda op, facts: [None]

    @property
    def lossy(self) -> bool:
        return self.flag == ALLOW_LOSSY


@cache
def catalogue() -> dict[str, Remedy]:
    """By name, in the order in which they are tried."""
    modules = pkgutil.walk_packages(__path__, f"{__name__}.")
    members = (vars(importlib.import_module(module.name)).values() for module in modules)
    found = [each for values in members for each in values if isinstance(each, Remedy)]
    return {remedy.name: remedy for remedy in sorted(found, key=lambda remedy: remedy.turn)}


def remedies_for(kind: str, op: str, facts: Mapping[str, Any]) -> list[Remedy]:
    # No rewrite of a node cures an option, a cycle or an open shape.
    if facts.get("cause", "parser") != "parser" or facts.get("limit") == "dynamic_shape":
        return []
    return [
        remedy
        for remedy in catalogue().values()
        if kind in remedy.kinds and (remedy.ops is None or op in remedy.ops)
        if remedy.choices(op, facts)
    ]
