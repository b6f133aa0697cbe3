"""Name `placement fix` in a finding's advice, only where it has a remedy to try."""

import shlex

from placement.analysis.findings.context import model_argument
from placement.providers import DEFAULT_ORDER, short_name
from placement.record import Finding, Record
from placement.remedies import has_remedy, needed_flag


def add_fix_hint(finding: Finding, record: Record) -> None:
    facts = finding.facts
    # A rewrite does not cure an option or a cycle, nor inference what it failed to cure in a plan.
    if facts.get("inferred") is False or facts.get("cause", "parser") != "parser":
        return
    ops = list(facts.get("ops") or [facts.get("op", "")])
    op = next((op for op in ops if has_remedy(finding.kind, op, facts)), None)
    if op is None:
        return
    words = ["placement fix", model_argument(record), needed_flag(finding.kind, op, facts)]
    # Under other providers, or another ORT, the finding need not arise.
    names = tuple(provider.name for provider in record.providers)
    if names != DEFAULT_ORDER:
        words.append(f"--providers {','.join(map(short_name, names))}")
    if python := record.options.get("python"):
        words.append(f"--python {shlex.quote(python)}")
    command = " ".join(filter(None, words))
    finding.advice += f", or run: {command} --output-model fixed.onnx"
