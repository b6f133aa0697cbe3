"""A requested provider did not load."""

from collections.abc import Iterator

from placement.analysis.findings.situation import Situation
from placement.record import Finding
from placement.runtime.providers import display_name


def find(situation: Situation) -> Iterator[Finding]:
    failures = situation.seen.log.load_failures
    for provider in situation.record.providers:
        if provider.status != "active":
            yield Finding(
                kind="provider_unavailable",
                severity="error",
                evidence="observed",
                provider=provider.name,
                message=f"{display_name(provider.name)} did not load: {provider.detail}",
                advice=provider.advice,
                basis="It was requested, and the session does not have it.",
                log=[failure.line for failure in failures if failure.provider == provider.name],
            )
