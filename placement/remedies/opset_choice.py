"""Which opsets to try, from what a finding says about the provider's kernels."""

from collections.abc import Mapping
from typing import Any

_OLDEST = 7  # that ORT supports


def nearest_opsets(op: str, facts: Mapping[str, Any]) -> list[int]:
    """First the one that serves the whole model, then the nearest on either side for `op`."""
    if facts.get("domain"):
        return []
    version, ranges = facts.get("version", 0), facts.get("ranges", ())
    below = max((high for _, high in ranges if _OLDEST <= high < version), default=None)
    above = min((low for low, _ in ranges if low > version), default=None)
    # An operator that the lower opset lacks rules it out.
    choices = [above] if facts.get("newer_ops") else [facts.get("covering_opset"), below, above]
    return list(dict.fromkeys(filter(None, choices)))
