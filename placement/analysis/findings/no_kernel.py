"""The provider has no kernel for the operator, at any version or type."""

from placement.analysis.findings.reasons import Reason
from placement.analysis.kernel_lookup import Kernels
from placement.providers import display_name

# ORT moves nodes into this domain by itself, and only those that have a kernel to start with.
_INTERNAL = "com.ms.internal.nhwc"


def explain(kernels: Kernels, op: str, domain: str | None) -> Reason | None:
    """`domain` is None where only the operator's name is known."""
    others = [name for name in kernels.domains(op) if name != _INTERNAL]
    if domain in kernels.domains(op) or (domain is None and others):
        return None
    provider = display_name(kernels.provider)
    text = f"{op} has no {provider} kernel"
    advice = f"No opset helps: rewrite {op} or move it out of the model"
    if others:
        other = others[0] or "ai.onnx"
        text += f" in the domain {domain or 'ai.onnx'} ({provider} has one in {other})"
        advice = f"Use {other}.{op} if it computes the same"
    facts = {"op": op, "domain": domain, "other_domains": others}
    return Reason("no_kernel", (op, domain or ""), text, "observed", advice=advice, facts=facts)
