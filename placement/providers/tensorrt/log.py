"""The lines that the TensorRT provider logs, and those that it relays from the parser."""

import re

from placement.evidence.log.records import Record
from placement.evidence.log.rules import LogRules, Message
from placement.evidence.log.sessions import Sessions, Stage
from placement.evidence.log.types import ParserRefusal
from placement.providers.nvidia import TENSORRT

RULES = LogRules(
    bare=r"\[TensorRT EP\] |TensorRT input: |While parsing node number ",
    bare_words=("RT",),
    not_loaded="Please install TensorRT libraries",
    missing_shape="TensorRT input: (.*) has no shape specified",
)
_RELAYED = re.compile(r"\[[\d\- :]{19} +[A-Z]+\] (?:\S+\.[ch]pp:\d+: )?")
_BLOCK_START = re.compile(r'While parsing node number \d+ \[(\S+)(?: -> "(.*)")?\]')
_NODE_NAME = re.compile(r'^name: "(.*)"$', re.MULTILINE)
_BLOCK_END = re.compile(r"ERROR: \S+ In function \S+|\[\d+\] ")


@RULES.on(r"\[TensorRT EP\] (?:No graph will run|Whole graph will run|Graph is partitioned)")
def _verdict(message: Message) -> None:
    message.verdict("trt_verdict", TENSORRT)


@RULES.on_error
def _read_parser_block(record: Record, sessions: Sessions) -> bool:
    """TensorRT's parser reports a node over several records. True if this is one of them."""
    lines, is_whole = record.lines()
    if relayed := _RELAYED.match(lines[0]):
        lines[0] = lines[0][relayed.end() :]
    if start := _BLOCK_START.match(lines[0]):
        session = sessions.at(Stage.PARTITIONING, record)
        refusal = ParserRefusal(start[1], start[2] or "", None, "", record.quote(lines[0]))
        session.log.parser_refusals.append(refusal)
        session.in_parser_block = True
    elif _RELAYED.match(record.text) and sessions.of(record).in_parser_block:
        session = sessions.of(record)
    else:
        return False
    refusal = session.log.parser_refusals[-1]
    if name := _NODE_NAME.search("\n".join(lines)):
        refusal = refusal._replace(name=_unescaped(name[1]))
    end = next((n for n, line in enumerate(lines) if _BLOCK_END.match(line)), None)
    if end is not None:
        first = end + (lines[end].startswith("ERROR") and end + 1 < len(lines))
        # Older parsers put the cause on a line of its own, after "Invalid Node - <name>".
        count = 1 + ("Invalid Node - " in lines[first])
        reason = " ".join(lines[first:] if is_whole else lines[first : first + count])
        refusal = refusal._replace(reason=re.sub(r"^\[\d+\] ", "", reason).strip())
        session.in_parser_block = False
    session.log.parser_refusals[-1] = refusal
    return True


def _unescaped(text: str) -> str:
    """Protobuf's text format writes C escapes, with an octal one for each byte beyond ASCII."""
    try:
        return text.encode().decode("unicode_escape").encode("latin-1").decode()
    except UnicodeError:
        return text
