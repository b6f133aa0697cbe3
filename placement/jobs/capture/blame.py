"""After a failure: is it a provider's fault, or the inputs'?"""

from collections.abc import Sequence
from dataclasses import replace

from placement.analysis.observations import Failure
from placement.common.options import ProviderRequest
from placement.jobs.capture.session import without
from placement.jobs.loaded_model import LoadedModel
from placement.model.inputs import Feed
from placement.model.inputs.failed_run import suggest_flag
from placement.providers import CPU
from placement.providers.options import for_second_look
from placement.runtime.ort import Ort
from placement.runtime.process import WorkerError


def with_blame(
    failure: Failure | None,
    ort: Ort,
    model: LoadedModel,
    requests: Sequence[ProviderRequest],
    feed: Feed | None = None,
) -> Failure | None:
    """Drop providers from the front. The one whose going makes the difference is at fault."""
    # With CPU forbidden, a failure without the others would prove nothing.
    cpu_forbidden = ort.options.session_options.get("session.disable_cpu_ep_fallback") == "1"
    if failure is None or failure.timed_out or cpu_forbidden:
        return failure
    feed = feed if failure.outcome == "run_failed" else None
    for accelerator in without(requests, CPU):
        requests = without(requests, accelerator.name)
        if _works(ort, model, requests, feed):
            return replace(failure, provider=accelerator.name)
    if feed and feed.inputs:
        inputs, flag = suggest_flag(model.proto, feed, failure.node)
        return replace(failure, inputs=inputs, flag=flag)
    return failure


def _works(
    ort: Ort, model: LoadedModel, requests: Sequence[ProviderRequest], feed: Feed | None
) -> bool:
    step = "trying again without a provider"
    try:
        # A failed accelerator can leave the process unfit for any session.
        ort.restart()
        ort.begin_session(model.file, requests, for_second_look(ort.options))
        ort.await_session(step)
        if feed:
            ort.set_feed(feed.values)
            ort.run(1, step)
    except WorkerError:
        return False
    return True
