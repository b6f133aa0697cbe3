"""Why a provider that runs kernels passed a node over: from its log lines, else by inference."""

import re
from collections import defaultdict
from dataclasses import replace

import onnx

from placement.analysis.findings import attribute, by_option, quantized, shape_math
from placement.analysis.findings.context import Context
from placement.analysis.findings.kernel_not_found import Diagnosis
from placement.analysis.findings.passed_over import OfferedNode, PassedOverNode, logged_name
from placement.analysis.findings.reasons import Reason
from placement.evidence.log.types import PassedOver
from placement.providers import CPU, CUDA, KERNEL_BASED

# What optimisers that run before the partition add to the name of a node that they replace.
_FUSION_SUFFIX = re.compile(r"/\w+(Fusion|Transformer)/?(_token_\d+)?$")
_CHECKS = "one of the checks that ORT's CUDA provider makes fits the node."


class KernelProvider:
    def __init__(self, context: Context, provider: str) -> None:
        self._provider, self._log = provider, context.seen.log
        self._diagnosis = Diagnosis(context, provider)
        self._option = by_option.silent_option(context.record.options.get("session-option", []))
        self._copied = {v for k in context.final.kernels if k.role == "copy" for v in k.outputs}
        # By name and operator, then by reason. Some lines name no operator.
        self._lines: dict[tuple[str, str | None], dict[str, PassedOver]] = defaultdict(dict)
        self._fused: dict[str, PassedOver] = {}
        speaker = provider if provider in KERNEL_BASED else context.accelerators()[-1:][0]
        for line in self._log.passed_over:
            if (line.provider or speaker) == provider:
                name = logged_name(line.name)
                self._lines[name, line.op].setdefault(line.reason, line)
                if (stem := _FUSION_SUFFIX.sub("", name)) != name and stem:
                    self._fused[stem] = line

    def stated(self, guise: OfferedNode) -> Reason | None:
        """From a line that is about this node."""
        for name in guise.names:
            lines = self._lines.get((name, guise.op), {})
            if name:
                lines = self._lines.get((name, None), {}) | lines
            if lines and (reason := self._read(lines, guise, named=bool(name))):
                return reason
        for name in guise.names:
            if line := self._fused.get(name):
                return self._read({line.reason: line}, _as_fused(guise, line), named=True)
        return None

    def implied(self, suspect: PassedOverNode) -> Reason | None:
        """For a node that no line names."""
        # With its reasons in the log, a gap that has no line was not what the provider saw.
        if not (self._log.verbose and self._log.passed_over):
            op = suspect.kernel.op if suspect.kernel else ""
            for guise in sorted(filter(_was_offered, suspect.guises), key=lambda g: g.op != op):
                if reason := self._diagnosis.gap(guise, logged=False):
                    return quantized.absorb(reason)
        guise = suspect.guises[0]
        nameless = self._lines.get(("", None), {}).get("cpu_preferred")
        # ORT never prefers CPU for a node that reads from the device.
        reads_device = suspect.kernel and not self._copied.isdisjoint(suspect.kernel.inputs)
        if (
            nameless
            and guise.names == [""]
            and not reads_device
            and suspect.provider in (CPU, None)
        ):
            return replace(shape_math.explain(guise.op, named=False), line=nameless.line)
        if self._option:
            return by_option.explain(self._provider, guise.op, self._option, logged=False)
        if self._provider == CUDA and attribute.culprit(guise.node):
            basis = f"No log line gives a reason, but {_CHECKS}"
            return attribute.explain(CUDA, guise, "inferred", basis)
        return quantized.guess(self._provider, guise.op) if self._provider in KERNEL_BASED else None

    def _read(self, lines: dict[str, PassedOver], guise: OfferedNode, named: bool) -> Reason | None:
        """Nodes without names, and those in different bodies, can share their lines."""
        provider = self._provider
        missing = lines.get("kernel_not_found")
        if missing and (gap := self._diagnosis.gap(guise, logged=True)):
            return replace(quantized.absorb(gap), line=missing.line)
        turned_down = lines.get("dropped") or lines.get("not_supported")
        if turned_down and (named or not guise.node or attribute.culprit(guise.node)):
            if turned_down.reason == "dropped":
                reason = attribute.explain(
                    provider, guise, "observed", "ORT's log gives the reason."
                )
            else:
                basis = f'ORT logged "kernel not supported", and {_CHECKS}'
                reason = attribute.explain(provider, guise, "inferred", basis)
            return replace(reason, line=turned_down.line)
        for kind, option in by_option.OPTIONS.items():
            if kind in lines:
                reason = by_option.explain(provider, guise.op, option, logged=True)
                return replace(reason, line=lines[kind].line)
        preferred = lines.get("cpu_preferred")
        shared = preferred or (not named and ("", None) in self._lines)
        if missing and not (shared and self._diagnosis.has_kernel(guise)):
            return replace(quantized.absorb(self._diagnosis.untold(guise)), line=missing.line)
        if preferred:
            return replace(shape_math.explain(guise.op, named), line=preferred.line)
        return None


def _was_offered(guise: OfferedNode) -> bool:
    """CPU's own fusions, such as FusedGemm, come after the partition and are not standard."""
    return bool(guise.member) or (
        onnx.defs.has(guise.op) and not (guise.node and guise.node.domain)
    )


def _as_fused(guise: OfferedNode, line: PassedOver) -> OfferedNode:
    """The node that an optimiser made of this one, such as a Gemm of a MatMul, has its types."""
    op = line.op or guise.op
    node = guise.node
    if node and op != node.op:
        node = replace(node, op=op, inputs=node.inputs[:1], outputs=[])
    return OfferedNode(op, guise.names, node)
