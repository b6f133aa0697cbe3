"""Whether a log shows that its session, or a run, failed."""

import re

from placement.analysis.observations import Failure
from placement.evidence.log.types import Remark, SessionLog
from placement.evidence.ort_errors import own_words

_FAILED_NODE = re.compile(
    r"while running (\S+) node\. Name:'(.*?)' Status Message: (?!Non-zero)", re.DOTALL
)
_IN_A_RUN = re.compile(r"Non-zero status code returned while running")
_IN_CREATION = re.compile(
    r"Exception during (initialization|loading)|(::| )Initialize\]|Load model from .* failed"
    r"|Could not find an implementation for|Failed to find kernel for"
)
_HEADER = re.compile(r"^.*?\[[EF]:onnxruntime:[^\]]*\] (Exception during initialization: )?")


def session_failure(log: SessionLog) -> Failure | None:
    """Parsers log errors and carry on, so only those count that are known to end a session."""
    if log.initialized:
        return None
    for remark in log.remarks:
        if remark.kind in ("missing_shape", "cpu_fallback_disabled") or (
            remark.kind == "error" and _IN_CREATION.search(remark.line)
        ):
            return Failure("session_failed", error_words(remark))
    return None


def run_failure(log: SessionLog) -> Failure | None:
    for remark in log.remarks:
        if remark.kind == "error" and _IN_A_RUN.search(remark.line):
            node = _FAILED_NODE.search(remark.line)
            if node is None:
                return Failure("run_failed", error_words(remark))
            return Failure(
                "run_failed", own_words(remark.line[node.end() :]), op=node[1], node=node[2]
            )
    return None


def was_replaced(log: SessionLog) -> bool:
    """Python makes another session with fewer providers, which need not log anything."""
    return any(remark.kind == "python_retry" for remark in log.remarks)


def error_words(remark: Remark) -> str:
    return own_words(_HEADER.sub("", remark.line))
