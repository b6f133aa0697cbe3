"""Why TensorRT left a node. Its parser gives reasons in some releases, and ORT gives none."""

from collections.abc import Mapping
from dataclasses import replace

from placement.analysis.findings import quantized
from placement.analysis.findings.context import Context
from placement.analysis.findings.passed_over import OfferedNode, PassedOverNode, logged_name
from placement.analysis.findings.reasons import Group, Reason
from placement.analysis.findings.wording import commonest, compare_without
from placement.common.text import plural
from placement.evidence.log.types import ParserRefusal
from placement.model.graph import Node
from placement.providers import TENSORRT
from placement.record import Finding, Provider

_EXCLUDE, _SMALLEST = "trt_op_types_to_exclude", "trt_min_subgraph_size"
_DEPTH = "trt_max_partition_iterations"
_LONGEST_REASON = 200


class TensorRT:
    def __init__(self, context: Context, provider: Provider) -> None:
        seen = context.seen
        self._predicted = provider.basis == "predicted"
        self._excluded = set(provider.options.get(_EXCLUDE, "").split(","))
        smallest = provider.options.get(_SMALLEST, "")
        self._smallest = int(smallest) if smallest.strip().isdecimal() else 1
        blocks = seen.predicted_refusals if self._predicted else seen.log.parser_refusals
        self._by_output = {(block.op, block.output): block for block in blocks}
        self._by_name = {(block.op, logged_name(block.name or "")): block for block in blocks}
        self._comes_first = context.active_providers()[0] is provider
        took_nothing = all(
            kernel.provider != TENSORRT or kernel.role == "copy" for kernel in context.final.kernels
        )
        self._may_have_given_up = took_nothing and _DEPTH in provider.options
        # A parser that says nothing may have refused any of the nodes.
        self._parser_is_known = self._predicted or bool(blocks)

    def stated(self, guise: OfferedNode) -> Reason | None:
        op = guise.op
        if op and op in self._excluded:
            return _reason(
                "excluded",
                None,
                f"{_EXCLUDE} keeps {op} off TensorRT",
                "observed",
                "The provider's options.",
                op,
            )
        block = self._block(guise)
        if block is None:
            return None
        words = " ".join(block.reason.split())
        words = words if len(words) <= _LONGEST_REASON else f"{words[:_LONGEST_REASON]}..."
        if self._predicted:
            text, basis = words, "The operators and limits that TensorRT documents."
        else:
            text, basis = f"TensorRT's parser refused {op}: {words}", "The parser's own message."
        key = "quantized" if quantized.is_quantised(op) else op
        reason = _reason("parser", key, text, "observed", basis, op)
        return replace(reason, line=block.line, facts=reason.facts | {"reason": block.reason})

    def _block(self, guise: OfferedNode) -> ParserRefusal | None:
        outputs = guise.node.writes[:1] if guise.node else []
        found = [self._by_output.get((guise.op, value.name)) for value in outputs]
        # The output of an unnamed node is its only key, unless inlining has renamed that too.
        names = [name for name in guise.names if name or not outputs or outputs[0].call]
        found += [self._by_name.get((guise.op, name)) for name in names]
        return next(filter(None, found), None)

    def by_elimination(
        self, suspects: list[PassedOverNode], leads: Mapping[PassedOverNode, Reason]
    ) -> dict[PassedOverNode, Reason]:
        """ORT drops a node silently for its body, for the size of its group, or for a cycle."""
        inner: dict[Node, Reason] = {}
        for suspect, lead in leads.items():
            for node in suspect.members:
                owner = node.scope.owner
                while owner and owner not in inner:
                    inner[owner], owner = lead, owner.scope.owner
        found = {}
        for suspect in (suspect for suspect in suspects if suspect not in leads):
            op = suspect.guises[0].op
            if root := next((inner[node] for node in suspect.members if node in inner), None):
                text = f"TensorRT takes this {op} only with all of its body. {root.text}"
                found[suspect] = replace(root, text=text, follows=True)
            elif suspect.kernel and suspect.kernel.role == "inserted":
                continue  # it goes with the kernel that it serves
            elif self._parser_is_known and suspect.provider:
                found[suspect] = self._dropped(op)
        return found

    def _dropped(self, op: str) -> Reason:
        basis = "The parser did not refuse these nodes, and ORT drops groups without a log line."
        if not self._comes_first:
            text = "ORT drops an engine whole if an earlier provider has any of its nodes"
            return _reason("order", None, text, "inferred", basis, op)
        if self._may_have_given_up:
            text = f"TensorRT took nothing, as it does when it runs into {_DEPTH}"
            return _reason("iterations", None, text, "inferred", basis, op)
        if self._smallest > 1:
            text = f"Its group was smaller than {_SMALLEST}={self._smallest}, or closed a cycle"
            return _reason("small_group", None, text, "inferred", basis, op)
        text = "As an engine, its group would have closed a cycle with nodes outside TensorRT"
        return _reason("cycle", None, text, "inferred", basis, op)


def _reason(cause: str, key: str | None, text: str, evidence: str, basis: str, op: str) -> Reason:
    facts = {"cause": cause, "op": op}
    return Reason("refused", (cause, key), text, evidence, basis, facts=facts, op=op)


def summarise(findings: list[tuple[Finding, Group]], context: Context) -> None:
    for finding, group in findings:
        ops, count = commonest(group.ops), plural(group.evidence.total(), "node")
        cause = finding.facts["cause"]
        finding.facts |= {"ops": dict(group.ops.most_common())}
        if cause == "excluded":
            finding.message = f"{_EXCLUDE} keeps {count} off TensorRT ({ops})"
            finding.advice = compare_without(TENSORRT, context)
        elif cause == "small_group":
            finding.message = f"{count} ({ops}) stayed off TensorRT in groups below {_SMALLEST}"
            finding.advice = f"Lower {_SMALLEST}, and measure both"
        elif cause == "order":
            finding.message = f"{count} ({ops}) stayed off TensorRT: {group.reason.text}"
            finding.advice = "Put trt first in --providers"
        elif cause == "iterations":
            finding.advice = f"Raise {_DEPTH}"
        elif cause == "cycle":
            finding.message = f"{count} ({ops}) stayed off TensorRT, or engines would form a cycle"
            finding.advice = "Remove what cuts the graph around them"
            if any(not node.name for node in (context.file.nodes if context.file else ())):
                finding.advice = (
                    "Name every node: ORT's check for cycles takes unnamed ones for one"
                )
        elif group.reason.key == ("parser", "quantized"):
            finding.message = f"TensorRT refuses this quantisation: {count} ({ops})"
            finding.advice = "Use the float model or symmetric int8 in QDQ form"
        else:
            finding.message += f" ({count})"
            finding.advice = f"Rewrite {ops} or move it out of the model"
