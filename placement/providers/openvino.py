"""OpenVINO: compiles subgraphs, and logs no reasons, only their number."""

import re

from placement.evidence.log.rules import LogRules, Message
from placement.evidence.log.types import Totals
from placement.providers.base import ExecutionProvider

NAME = "OpenVINOExecutionProvider"
_LOG = LogRules(bare=r"\[OpenVINO-EP\] |^Unsupported node op ", bare_words=("OpenVINO",))


@_LOG.on(r"\[OpenVINO-EP\] (?:Model is (?:fully supported|not supported|partially)|Supported sub)")
def _verdict(message: Message) -> None:
    message.verdict("openvino_verdict", NAME)
    count = re.search(r"subgraphs on OpenVINO: (\d{1,9})", message.match.string)
    if count or "is fully" in message.match[0]:
        totals = Totals(NAME, int(count[1]) if count else 1, None, None, message.line)
        message.session().log.totals.append(totals)


@_LOG.on(r"\[OpenVINO-EP\] Model is not fully supported")
def _whole_or_nothing(message: Message) -> None:
    reason = "it lacks some node, and this build takes only whole models"
    message.take_nothing(NAME, reason, "Use a build for which partitioning is not switched off")


@_LOG.on("Unsupported node op ", r"(?P<op>\w+)\s*$")
def _unsupported(message: Message) -> None:
    """A debug build prints this under ORT_OPENVINO_ENABLE_DEBUG."""
    message.refuse(NAME, message.match["op"], None, "it lacks the operator, or this use of it")


PROVIDER = ExecutionProvider(
    NAME,
    "OpenVINO",
    "openvino",
    build="onnxruntime-openvino",
    log_rules=_LOG,
    file_options=re.compile("cache_dir"),
)
