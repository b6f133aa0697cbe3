"""The session could not be created, or a run failed."""

import re
from collections.abc import Iterator

from placement import providers
from placement.analysis.findings import no_provider
from placement.analysis.findings.context import Context
from placement.analysis.observations import Failure
from placement.common.text import join_words
from placement.providers import display_name, short_name
from placement.record import Finding, Kernel

# Words of ORT's error, to the option under which it refuses a partition that it would else run.
_STRICT_OPTIONS = {
    "graph capture feature": "{} graph capture",
    "fallback to CPU EP has been explicitly disabled": "session.disable_cpu_ep_fallback",
}


def find(context: Context) -> Iterator[Finding]:
    failure, record = context.observed.failure, context.record
    if failure is None:
        return
    kernels = [k for k in record.kernels if k.name == failure.node and k.op == failure.op]
    kernels = kernels if len(kernels) == 1 else []
    finding = Finding(
        kind=failure.outcome,
        severity="error",
        evidence="observed",
        provider=failure.provider,
        nodes=[node for kernel in kernels for node in kernel.nodes],
        kernels=[kernel.id for kernel in kernels],
        message=_message(failure, kernels),
        advice=_advice(failure, context.observed.active),
        basis="The same works without this provider." if failure.provider else "ORT's own error.",
        facts={"inputs": list(failure.inputs)},
    )
    _blame_the_setup(finding, failure, context.accelerators())
    finding.advice = context.advice_for(finding)
    no_provider.explain(finding, failure, context)
    record.outcome = failure.outcome
    record.error = f"{finding.message.rstrip('.')}. {finding.advice}".strip()
    yield finding


def _blame_the_setup(finding: Finding, failure: Failure, active: list[str]) -> None:
    """Some errors name a node only because it was the first to reach the device."""
    for name in active:
        rules = providers.get(name).log_rules
        for pattern, (fault, advice) in rules.faults.items() if rules else ():
            if re.search(pattern, failure.message):
                cleared = f"; {failure.op} is not at fault" * bool(failure.op)
                finding.message, finding.advice = f"{fault}{cleared} ({failure.message})", advice
                finding.provider, finding.nodes, finding.kernels = name, [], []
                finding.basis = "ORT's own error."
                return


def _message(failure: Failure, kernels: list[Kernel]) -> str:
    running = failure.outcome == "run_failed"
    place = ""
    if failure.op and not (kernels and kernels[0].engine):
        place = f" at {failure.op} {failure.node!r}" if failure.node else f" at a {failure.op} node"
    if failure.provider:
        deed = f"failed{place} on inputs" if running else "refused a model"
        return f"{display_name(failure.provider)} {deed} that CPU accepts: {failure.message}"
    if failure.inputs:
        place += f", which depends on input {join_words([repr(n) for n in failure.inputs[:3]])}"
    return f"{'The run' if running else 'Session creation'} failed{place}: {failure.message}"


def _advice(failure: Failure, active: list[str]) -> str:
    if failure.timed_out:
        return "Raise --timeout, or leave it out."
    for words, option in _STRICT_OPTIONS.items():
        if words in failure.message:
            option = option.format(display_name(active[0]))
            return f"Remove the causes in the other findings, or go without {option}."
    if failure.provider:
        others = ",".join(short_name(name) for name in active if name != failure.provider)
        return f"The fault lies with the provider; go without it: --providers {others}"
    return f"Try {failure.flag}" if failure.flag else ""
