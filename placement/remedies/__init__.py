"""The catalogue of remedies. It imports no onnx, so that findings can ask it.

A remedy is a module of this package, listed here. It has `rewrite(new)` and `DONE` to replace
nodes one by one, or else `apply(editor, target) -> str`. Either may raise `Refusal`.
"""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import Any

from placement.remedies.choices import exact_type_changes, lossy_type_changes, nearest_opsets

ALLOW_LOSSY, FREEZE_DIMS = "--allow-lossy", "--freeze-dims"

_NO_KERNEL = frozenset({"no_kernel", "kernel_not_found", "refused"})
_TYPE_GAP = frozenset({"type_gap"})
_ATTRIBUTE = frozenset({"attribute"})
_DYNAMIC_QUANTISATION = frozenset(
    {
        "DynamicQuantizeLinear",
        "MatMulInteger",
        "ConvInteger",
        "DynamicQuantizeLSTM",
        "DynamicQuantizeMatMul",
        "MatMulIntegerToFloat",
    }
)


@dataclass(frozen=True)
class Remedy:
    name: str  # of its module
    title: str
    kinds: Collection[str] = ()  # of the findings that it answers
    ops: Collection[str] | None = None  # None for any
    flag: str | None = None  # without which it is not tried
    caveat: str = ""  # how it can change results
    whole_model: bool = False  # as against the finding's nodes alone
    # The variants worth trying for an operator and a finding's facts, best first.
    choices: Callable[[str, Mapping[str, Any]], list[Any]] = lambda op, facts: [None]

    @property
    def lossy(self) -> bool:
        return self.flag == ALLOW_LOSSY


RANKS = Remedy("infer_ranks", "Infer shapes", {"missing_shape"}, whole_model=True)
CATALOGUE = [
    RANKS,
    Remedy(
        "convert_opset",
        "Convert the opset",
        {"opset_gap"},
        whole_model=True,
        choices=nearest_opsets,
    ),
    Remedy("cast_types", "Cast to a wider type", _TYPE_GAP, choices=exact_type_changes),
    Remedy("last_index", "Find the last index another way", _ATTRIBUTE, {"ArgMax", "ArgMin"}),
    Remedy("crop_conv_transpose", "Pad evenly, then crop", _ATTRIBUTE, {"ConvTranspose"}),
    Remedy("mean_as_sum", "Write Mean as a sum", _NO_KERNEL, {"Mean"}),
    Remedy("hardmax_as_argmax", "Write Hardmax with ArgMax", _NO_KERNEL, {"Hardmax"}),
    Remedy(
        "dequantise",
        "Turn dynamic quantisation back into float",
        {"quantized", *_NO_KERNEL, *_TYPE_GAP},
        _DYNAMIC_QUANTISATION,
        ALLOW_LOSSY,
        "activations are no longer rounded to 8 bits, and weights take four times the space",
        whole_model=True,
    ),
    Remedy(
        "stft_as_conv",
        "Write STFT as a convolution",
        _NO_KERNEL,
        {"STFT"},
        ALLOW_LOSSY,
        "it rounds differently from an FFT, which can flip the phase of a bin near zero",
    ),
    Remedy(
        "cast_types",
        "Cast to a narrower type",
        _TYPE_GAP,
        flag=ALLOW_LOSSY,
        caveat="it holds only for values that the narrower type can hold",
        choices=lossy_type_changes,
    ),
]
# These answer no one finding: a flag asks for the first, and a failed session for the second.
FREEZE = Remedy("freeze_dims", "Freeze dimensions", flag=FREEZE_DIMS, whole_model=True)
INLINE = Remedy("inline_functions", "Inline local functions", whole_model=True)


def remedies_for(kind: str, op: str, facts: Mapping[str, Any]) -> list[Remedy]:
    """Exact ones first."""
    return [
        remedy
        for remedy in CATALOGUE
        if kind in remedy.kinds and (remedy.ops is None or op in remedy.ops)
        if remedy.choices(op, facts)
    ]


def has_remedy(kind: str, op: str, facts: Mapping[str, Any]) -> bool:
    """Has `placement fix` something to try for this finding, perhaps behind `needed_flag`?"""
    return bool(remedies_for(kind, op, facts))


def needed_flag(kind: str, op: str, facts: Mapping[str, Any]) -> str | None:
    return next((remedy.flag for remedy in remedies_for(kind, op, facts)), None)
