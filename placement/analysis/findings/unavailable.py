"""A requested provider did not load."""

from collections.abc import Iterator

from placement.analysis.findings.context import Context
from placement.providers import TENSORRT, display_name
from placement.record import Finding


def find(context: Context) -> Iterator[Finding]:
    seen = context.seen
    for provider in context.record.providers:
        if provider.status == "active" or (provider.name == TENSORRT and seen.missing_shape):
            continue
        # In a plan it loaded, over the stand-ins, and the session then failed.
        predicted = provider.basis == "predicted"
        fault = "would not start" if predicted else "did not load"
        yield Finding(
            kind="provider_unavailable",
            severity="error",
            evidence="predicted" if predicted else "observed",
            provider=provider.name,
            message=f"{display_name(provider.name)} {fault}: {provider.detail}",
            advice=provider.advice,
            basis="It was requested, and the session does not have it.",
            log=[
                failure.line
                for failure in seen.log.load_failures
                if failure.provider == provider.name
            ],
        )
