"""ConvTranspose with uneven padding, as one with even padding and a Slice.

Its padding only crops the output, so what both sides share stays and the Slice crops the rest.
SAME_UPPER and SAME_LOWER come to a padding that does not depend on the input's size.
"""

from placement.model.protos import attribute
from placement.remedies.editor import Refusal, Replacement

_TO_THE_END = 2**63 - 1
DONE = "Gave {nodes} even padding"


def rewrite(new: Replacement) -> None:
    before, after = _padding(new)
    shared = list(map(min, before, after))
    output = new.like(new.node, "ConvTranspose", *new.node.input, pads=shared * 2, auto_pad=None)
    if before == after:
        new.end_here()
        return
    crop = {
        "starts": [pad - kept for pad, kept in zip(before, shared, strict=True)],
        "ends": [kept - pad or _TO_THE_END for pad, kept in zip(after, shared, strict=True)],
        "axes": list(range(2, 2 + len(shared))),
    }
    if new.editor.opset < 10:
        new.last("Slice", output, **crop)
    else:
        new.last("Slice", output, *map(new.constant, crop.values()))


def _padding(new: Replacement) -> tuple[list[int], list[int]]:
    node = new.node
    if attribute(node, "output_shape"):
        raise Refusal("output_shape makes its padding depend on the input's size")
    mode = attribute(node, "auto_pad", b"NOTSET")
    if not mode.startswith(b"SAME"):
        pads = attribute(node, "pads", [])
        before, after = pads[: len(pads) // 2], pads[len(pads) // 2 :]
        if before == after:
            raise Refusal("its padding is even already")
        return before, after

    kernel = attribute(node, "kernel_shape") or (new.scope.info(node.input[1]).sizes or ())[2:]
    if not kernel:
        raise Refusal("the size of its kernel is not known")
    strides, dilations, extras = (
        attribute(node, name) or [default] * len(kernel)
        for name, default in (("strides", 1), ("dilations", 1), ("output_padding", 0))
    )
    totals = [
        max(0, (size - 1) * dilation + 1 + extra - stride)
        for size, stride, dilation, extra in zip(kernel, strides, dilations, extras, strict=True)
    ]
    less, more = [total // 2 for total in totals], [total - total // 2 for total in totals]
    return (less, more) if mode == b"SAME_UPPER" else (more, less)
