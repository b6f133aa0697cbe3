"""After a failure: is it a provider's fault, or the inputs'?"""

from placement.analysis.observations import Failure
from placement.common.options import ProviderRequest
from placement.jobs.loaded_model import LoadedModel
from placement.jobs.observe import without
from placement.model.inputs import Feed, suggest_flag
from placement.providers import CPU
from placement.runtime.ort import Ort
from placement.runtime.process import WorkerError


def assign_blame(failure: Failure, ort: Ort, subject: LoadedModel, feed: Feed | None) -> None:
    """Drop providers from the front. The one whose going makes the difference is at fault."""
    if failure.timed_out:
        return
    running = failure.outcome == "run_failed"
    remaining = list(ort.requests)
    # With CPU forbidden, a failure without the others would prove nothing.
    if ort.options.session_options.get("session.disable_cpu_ep_fallback") == "1":
        return
    for suspect in without(remaining, CPU):
        remaining = without(remaining, suspect.name)
        if _works(ort, subject, remaining, feed if running else None):
            failure.provider = suspect.name
            return
    if running and feed and feed.inputs:
        failure.inputs, failure.flag = suggest_flag(subject.model, feed, failure.node)


def _works(
    ort: Ort, subject: LoadedModel, requests: list[ProviderRequest], feed: Feed | None
) -> bool:
    step = "trying again without a provider"
    try:
        # A failed accelerator can leave the process unfit for any session.
        ort.restart()
        ort.begin_session(subject.file, requests, ort.settings(second_look=True))
        ort.await_session(step)
        if feed:
            ort.set_feed(feed.values)
            ort.run(1, step)
    except WorkerError:
        return False
    return True
