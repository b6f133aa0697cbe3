"""One node's story, from a record alone: who was asked, what became of it, and what it cost."""

import difflib
import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from fnmatch import fnmatchcase

from placement.common.errors import PlacementError
from placement.record import Answer, Boundary, Finding, Kernel, Node, Record

_EVENT_SUFFIX = re.compile(r"_(kernel_time|fence_before|fence_after)$")
_UNNAMED_EVENT = re.compile(r"(\w+)_\d+")


@dataclass(slots=True)
class Turn:
    provider: str
    outcome: str  # took, passed, not_asked, unavailable, unknown
    reason: str = ""
    evidence: str = ""


@dataclass(slots=True)
class Story:
    """Of a node of the file; else of a kernel that has none, or of a name in the log."""

    name: str
    op: str
    node: Node | None = None
    turns: list[Turn] = field(default_factory=list)
    kernels: list[Kernel] = field(default_factory=list)
    copies: list[Boundary] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    log: list[str] = field(default_factory=list)


@dataclass(slots=True)
class Selection:
    stories: list[Story]
    note: str = ""


class Stories:
    def __init__(self, record: Record) -> None:
        self.record = record
        self.nodes = {node.id: node for node in record.nodes}
        self.kernels = {kernel.id: kernel for kernel in record.kernels}
        self.tensors = {tensor.id: tensor for tensor in record.tensors}
        self._findings: dict[tuple[str, str], list[Finding]] = defaultdict(list)
        for finding in record.findings:
            held = {"node": finding.nodes, "kernel": finding.kernels, "name": finding.names}
            for kind, keys in held.items():
                for key in keys:
                    self._findings[kind, key].append(finding)
        self._inside: dict[str, list[Node]] = defaultdict(list)
        for node in record.nodes:
            for owner in self.owners(node):
                self._inside[owner.id].append(node)
        self._copies: dict[str | None, list[Boundary]] = defaultdict(list)
        for boundary in record.boundaries:
            if copy := self.kernels.get(boundary.copy or ""):
                # A cast or a change of layout can lie between a copy and the kernel it is for.
                served = [self.nodes[node] for node in copy.serves if node in self.nodes]
                ends = [
                    kernel
                    for node in served
                    for kernel in node.kernels[:1]
                    if len(node.kernels) == 1
                ]
                for kernel in (boundary.producer, copy.id, *boundary.consumers, *ends):
                    self._copies[kernel].append(boundary)

    def owners(self, node: Node) -> list[Node]:
        """The control flow and the calls around a node, innermost first."""
        steps = node.graph.split("/")[::2]
        return [self.nodes[step] for step in reversed(steps) if step in self.nodes]

    def select(self, wanted: str) -> Selection:
        """The first of these readings that matches anything. A name may look like a glob."""
        event = _EVENT_SUFFIX.sub("", wanted)
        if labelled := [kernel for kernel in self.record.kernels if kernel.label == event]:
            nodes = [self.nodes[node] for kernel in labelled for node in kernel.nodes]
            if nodes and all(node.name != wanted for node in self.record.nodes):
                return Selection([self._of_node(node) for node in nodes])
        unnamed = _UNNAMED_EVENT.fullmatch(event)
        readings: list[tuple[Callable[[str, str], bool], str]] = [
            (lambda name, _: name == wanted and bool(name), ""),
            (lambda name, _: name == event and bool(name), ""),
            (lambda _, op: op.lower() == wanted.lower(), ""),
            (
                lambda name, op: unnamed is not None and (name, op) == ("", unnamed[1]),
                f"{event} is ONNX Runtime's label for an unnamed node. Its number is not a "
                "position in the file, so these are all that it could be.",
            ),
            (lambda *texts: any(fnmatchcase(text, wanted) for text in texts if text), ""),
        ]
        for matches, note in readings:
            if stories := self._matching(matches):
                return Selection(stories, note if len(stories) > 1 else "")
        # An unnamed node is best known by what it writes.
        outputs = {tensor.id for tensor in self.record.tensors if tensor.name == wanted}
        nodes = [n for n in self.record.nodes if n.id == wanted or outputs.intersection(n.outputs)]
        if not nodes:
            raise PlacementError(self._not_found(wanted))
        return Selection([self._of_node(node) for node in nodes])

    def _matching(self, matches: Callable[[str, str], bool]) -> list[Story]:
        record = self.record
        kernels = [kernel for kernel in record.kernels if matches(kernel.name, kernel.op)]
        own = {node.id for node in record.nodes if matches(node.name, node.op)}
        # A fused kernel often has the name or the operator of one of its nodes, which is meant.
        own |= {node for k in kernels if own.isdisjoint(k.nodes) for node in k.nodes}
        stories = [self._of_node(node) for node in record.nodes if node.id in own]
        loose = [k for k in kernels if not k.nodes and (k.role == "compute" or not stories)]
        stories += map(self._of_kernel, loose)
        return stories or [
            self._of_name(name, findings)
            for (kind, name), findings in self._findings.items()
            if kind == "name" and any(matches(name, f.facts.get("op") or "") for f in findings)
        ]

    def _of_node(self, node: Node) -> Story:
        story = Story(node.name, node.op, node, findings=self._findings.get(("node", node.id), []))
        parts = self._inside[node.id] if node.call else [node]
        ids = dict.fromkeys(kernel for part in parts for kernel in part.kernels)
        story.kernels = [self.kernels[kernel] for kernel in ids]
        story.copies = self._copies_of(story.kernels, node)
        story.log = [line for answer in node.answers for line in answer.log]
        if node.call:
            held = (f for part in parts for f in self._findings.get(("node", part.id), []))
            story.findings = list({finding.id: finding for finding in held}.values())
        elif node.fate not in ("folded", "removed"):
            takers = {kernel.provider for kernel in story.kernels} | {node.provider or ""}
            story.turns = list(self._turns(takers, node.answers))
        return story

    def _of_kernel(self, kernel: Kernel) -> Story:
        findings = self._findings.get(("kernel", kernel.id), [])
        story = Story(kernel.name, kernel.op, kernels=[kernel], findings=findings)
        story.copies, story.log = self._copies_of([kernel], None), _lines(findings, kernel.name)
        if kernel.role == "compute":
            story.turns = list(self._turns({kernel.provider}, _as_answers(findings)))
        return story

    def _of_name(self, name: str, findings: list[Finding]) -> Story:
        story = Story(name, findings[0].facts.get("op") or "", findings=findings)
        story.turns, story.log = (
            list(self._turns(set(), _as_answers(findings))),
            _lines(findings, name),
        )
        return story

    def _copies_of(self, kernels: list[Kernel], node: Node | None) -> list[Boundary]:
        """An engine's copies are this node's only if they carry one of its tensors."""
        tensors = {*node.inputs, *node.outputs} if node and not node.call else None
        found = {
            boundary.id: boundary
            for kernel in kernels
            for boundary in self._copies.get(kernel.id, ())
            if tensors is None or not kernel.engine or boundary.tensor in tensors
        }
        return list(found.values())

    def _turns(self, takers: set[str], answers: list[Answer]) -> Iterator[Turn]:
        by_provider = {answer.provider: answer for answer in answers}
        left = takers & {provider.name for provider in self.record.providers}
        is_settled = bool(left)
        for provider in self.record.providers:
            name, answer = provider.name, by_provider.get(provider.name)
            if provider.status != "active":
                yield Turn(name, "unavailable", provider.detail, "observed")
            elif name in left:
                left.remove(name)
                part = "Only part of it." if left else ""
                evidence = "predicted" if provider.basis == "predicted" else "observed"
                yield Turn(
                    name, "took", f"{part} {answer.reason}".strip() if answer else part, evidence
                )
            elif answer:
                yield Turn(name, "passed", answer.reason, answer.evidence)
            else:
                yield Turn(name, "not_asked" if is_settled and not left else "unknown")

    def _not_found(self, wanted: str) -> str:
        record = self.record
        items: list[Node | Kernel] = [*record.nodes, *record.kernels]
        names = dict.fromkeys(text for item in items for text in (item.name, item.op) if text)
        if not names:
            return f"nothing matches {wanted!r}: the record names no nodes or kernels"
        if wanted and any(wanted in name for name in names):
            return f"nothing is named {wanted!r}; for names that contain it, try {f'*{wanted}*'!r}"
        nearest = difflib.get_close_matches(wanted, names, n=1, cutoff=0.75)
        hint = f"did you mean {nearest[0]!r}?" if nearest else "give a name, a glob or an operator"
        return f"no node or kernel matches {wanted!r}; {hint}"


def _as_answers(findings: list[Finding]) -> list[Answer]:
    return [
        Answer(provider=finding.provider, reason=f"{finding.message}.", evidence=finding.evidence)
        for finding in findings
        if finding.provider and finding.kind != "conv_fallback_mode"
    ]


def _lines(findings: list[Finding], name: str) -> list[str]:
    named = re.compile(rf"[ (]{re.escape(name)}($|[ )])")
    return [line for finding in findings for line in finding.log if name and named.search(line)]
