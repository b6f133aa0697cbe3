"""CUDA has a kernel, but turns the node down for one of its attributes.

ORT logs "kernel not supported" and no more. These are the checks that its CUDA provider makes.
"""

from collections.abc import Iterator

from placement.analysis.describe import describe_node
from placement.analysis.findings.passed_over import OfferedNode
from placement.analysis.findings.reasons import Reason
from placement.model.graph import Node
from placement.providers import display_name

_ACTIVATIONS = {"RNN": ["tanh"], "GRU": ["sigmoid", "tanh"], "LSTM": ["sigmoid", "tanh", "tanh"]}
_PEEPHOLES = 7
_ADVICE = {
    "select_last_index": "Use select_last_index=0 if ties don't matter",
    "pads": "Pad both ends alike, and crop the output with Slice",
    "auto_pad": "Give explicit pads, alike at both ends, and crop the output with Slice",
    "linear_before_reset": "Export the GRU with linear_before_reset=1, as cuDNN computes it",
    "activations": "Export it with the default activations",
    "P": "Export the LSTM without peepholes",
    "to": "Convert to strings outside the model",
    "W": "Store its weights as an initializer",
}


def culprit(node: Node | None) -> tuple[str, str] | None:
    """The attribute or input, and its value."""
    name = next(_faults(node), None) if node else None
    if node is None or name is None:
        return None
    inputs = {"P": "peephole weights", "W": "not a constant"}
    return name, inputs.get(name) or describe_node(node).attributes.get(name, "0")


def explain(provider: str, guise: OfferedNode, evidence: str, basis: str) -> Reason:
    op, label, found = guise.op, display_name(provider), culprit(guise.node)
    if found is None:
        text = f"{label} has a kernel for {op}, but not for this node's attributes"
        advice = "Import again with the model, which shows the attribute"
        if guise.node:
            advice = f"Try the default attributes of {op}"
        facts = {"op": op, "name": None, "value": None}
        return Reason("attribute", op, text, "observed", "ORT's log.", advice, facts, op)
    name, value = found
    setting = f"input {name} ({value})" if name.isupper() else f"{name}={value}"
    text = f"{label} does not run {op} with {setting}"
    advice = _ADVICE.get(name, f"Export the {op} without {name}")
    facts = {"op": op, "name": name, "value": value}
    return Reason("attribute", (op, name, value), text, evidence, basis, advice, facts, op)


def _faults(node: Node) -> Iterator[str]:
    attributes = node.attributes

    def number(name: str, default: int) -> int:
        return attributes[name].i if name in attributes else default

    if node.op in _ACTIVATIONS:
        yield from (n for n in ("activation_alpha", "activation_beta", "clip") if n in attributes)
        if "activations" in attributes:
            used = [
                name.decode(errors="replace").lower() for name in attributes["activations"].strings
            ]
            if used != (_ACTIVATIONS[node.op] * 2)[: len(used)]:
                yield "activations"
        if number("input_forget", 0):
            yield "input_forget"
        if len(node.inputs) > _PEEPHOLES:
            yield "P"
        # ORT writes the default, 0, into the node before it asks.
        if node.op == "GRU" and number("linear_before_reset", 0) != 1:
            yield "linear_before_reset"
    elif node.op in ("ArgMax", "ArgMin") and number("select_last_index", 0):
        yield "select_last_index"
    elif node.op == "Cast" and node.writes and node.writes[0].dtype == "string":
        yield "to"
    elif node.op == "ConvTranspose":
        pads = list(attributes["pads"].ints) if "pads" in attributes else []
        if pads[: len(pads) // 2] != pads[len(pads) // 2 :]:
            yield "pads"
        if "auto_pad" in attributes and attributes["auto_pad"].s.startswith(b"SAME"):
            yield "auto_pad"
    elif node.op == "NhwcConv" and node.reads[1].kind != "constant":
        yield "W"
