"""The record in one sentence."""

from placement.analysis.partition import placed_nodes
from placement.common.text import join_words, plural
from placement.providers import display_name
from placement.record import Record


def verdict(record: Record) -> str:
    if record.outcome == "session_failed":
        return "ONNX Runtime could not create a session, so nothing was placed."
    missing = [provider for provider in record.providers if provider.status != "active"]
    absent = [display_name(p.name) for p in missing if p.basis != "predicted"]
    clauses = [f"{join_words(absent)} did not load"] if absent else []
    clauses += [
        f"{display_name(p.name)} would not start" for p in missing if p.basis == "predicted"
    ]
    if record.outcome == "run_failed":
        clauses.append("the run failed")
    sentence = "; ".join([*clauses, _where(record)])
    return f"{sentence[0].upper()}{sentence[1:]}."


def _where(record: Record) -> str:
    verb = "would run" if record.mode == "planned" else "ran" if record.runs else "went"
    on = "to" if verb == "went" else "on"
    counts = {provider.name: provider.taken for provider in record.providers if provider.taken}
    placed = placed_nodes(record.nodes)
    total, unit = len(placed), "node"
    if sum(counts.values()) < total or not counts or not all(node.provider for node in placed):
        compute = [kernel for kernel in record.kernels if kernel.role != "copy"]
        names = [*(p.name for p in record.providers), *(kernel.provider for kernel in compute)]
        tally = {name: sum(k.provider == name for k in compute) for name in dict.fromkeys(names)}
        counts = {name: count for name, count in tally.items() if count}
        total, unit = len(compute), "kernel"
    if not counts:
        if record.nodes and not placed:
            return "every node is computed or dropped at load, so no kernel is left to run"
        return "the evidence lists no kernels"

    places = [display_name(name) or "an unknown provider" for name in counts]
    if len(counts) == 1:
        subject = f"all {plural(total, unit)}" if total > 1 else f"the one {unit}"
        text = f"{subject} {verb} {on} {places[0]}"
    else:
        numbers = [f"{count:,}" for count in counts.values()]
        rest = [f"{n} {on} {place}" for n, place in zip(numbers[1:], places[1:], strict=True)]
        first = f"{numbers[0]} of {plural(total, unit)} {verb} {on} {places[0]}"
        text = join_words([first, *rest])
    engines = sum(kernel.engine for kernel in record.kernels)
    copies = sum(kernel.role == "copy" for kernel in record.kernels)
    extras = [plural(engines, "engine")] * bool(engines)
    extras += [plural(copies, "copy", "copies")] * bool(copies)
    predicted = any(provider.basis == "predicted" for provider in record.providers)
    return text + (f", with {join_words(extras)}" if extras else "") + " (predicted)" * predicted
