"""OpenVINO: compiles subgraphs, and logs only their totals."""

import re

from placement.evidence.log.rules import LogRules, Message
from placement.providers.base import ExecutionProvider

NAME = "OpenVINOExecutionProvider"
_LOG = LogRules()


@_LOG.on(r"\[OpenVINO-EP\] (?:Model is (?:fully supported|not supported|partially)|Supported sub)")
def _verdict(message: Message) -> None:
    message.verdict("openvino_verdict", NAME)


PROVIDER = ExecutionProvider(
    NAME,
    "OpenVINO",
    "openvino",
    build="onnxruntime-openvino",
    log_rules=_LOG,
    file_options=re.compile("cache_dir"),
)
