"""An assertion for pytest and other test runners."""

from typing import Any

from placement.api import Model, check
from placement.common.options import Providers
from placement.record import Record


def assert_placement(source: "Model | Record", providers: Providers = None, **rules: Any) -> Record:
    """Fail as `placement check` does, and also where it has no answer. Returns the record.

    The keywords are those of `placement.check`.
    """
    __tracebackhide__ = True
    from placement.render.check import render_text

    result = check(source, providers, **rules)
    if not result.passed:
        raise AssertionError(render_text(result))
    return result.record
