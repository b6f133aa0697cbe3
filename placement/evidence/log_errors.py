"""Failures. Their words come wrapped in source locations, status codes and Python's banners."""

import re

from placement.evidence.log_messages import add_load_failure
from placement.evidence.log_records import Record
from placement.evidence.log_sessions import Sessions, Stage
from placement.evidence.log_types import LoadFailure, ParserRefusal, Remark
from placement.runtime.providers import TENSORRT, full_name

_LOAD_FAILED = re.compile(r"Failed to load library|LoadLibrary failed|Error loading \"")
_PROVIDER_LIBRARY = re.compile(r"onnxruntime_providers_(?!shared)(\w+)\.(?:so|dll|dylib)")
_MISSING_LIBRARY = re.compile(
    r"with error: (\S+): cannot open shared object"
    r'|depends on "([^"]+)" which is missing'
    r"|Library not loaded: (\S+)"
)
_MISSING_SHAPE = re.compile(r"TensorRT input: (.*) has no shape specified")
_FALLBACK_DISABLED = re.compile(r"fallback to CPU EP has been explicitly disabled")
_INITIALIZATION_FAILED = re.compile(r"Exception during initialization")
_RETRY = re.compile(r"Falling back to (\[.*\]) and retrying")

_RELAYED = re.compile(r"\[[\d\- :]{19} +[A-Z]+\] (?:\S+\.[ch]pp:\d+: )?")
_BLOCK_START = re.compile(r'While parsing node number \d+ \[(\S+)(?: -> "(.*)")?\]')
_NODE_NAME = re.compile(r'^name: "(.*)"$', re.MULTILINE)
_BLOCK_END = re.compile(r"ERROR: \S+ In function \S+|\[\d+\] ")


def read_failure(record: Record, sessions: Sessions) -> None:
    lines, is_whole = record.lines()
    text = "\n".join(lines).rstrip() if is_whole else lines[0]
    line = record.quote(text)
    if relayed := _RELAYED.match(text):
        lines[0] = lines[0][relayed.end() :]
    if _read_parser_block(record, lines, is_whole, sessions):
        return
    if retry := _RETRY.match(text):
        _note_retry(Remark("python_retry", retry[1], line), record, sessions)
    elif _LOAD_FAILED.search(text) and (library := _PROVIDER_LIBRARY.search(text)):
        missing = _MISSING_LIBRARY.search(text)
        name = "".join(filter(None, missing.groups())) if missing else None
        failure = LoadFailure(full_name(library[1]), name, line)
        add_load_failure(sessions.at(Stage.PROVIDERS, record), failure)
    elif text.startswith("EP Error") and "Please install TensorRT libraries" in text:
        # Python's stdout may be flushed late, so this says nothing about the order.
        if not any(one.provider == TENSORRT for s in sessions.all for one in s.log.load_failures):
            add_load_failure(sessions.of(record), LoadFailure(TENSORRT, None, line))
    else:
        _note_error(record, text, line, sessions)


def _note_error(record: Record, text: str, line: str, sessions: Sessions) -> None:
    if shape := _MISSING_SHAPE.search(text):
        kind, subject = "trt_missing_shape", shape[1]
    elif _FALLBACK_DISABLED.search(text):
        kind, subject = "cpu_fallback_disabled", None
    elif record.severity in ("E", "F") or text.startswith(("[ONNXRuntimeError]", "EP Error")):
        kind, subject = "error", None
    else:
        return
    ends_session = kind != "error" or _INITIALIZATION_FAILED.search(text)
    session = sessions.at(Stage.OVER, record) if ends_session else sessions.of(record)
    # Python's exception repeats what ORT logged.
    if record.severity or not session.failed:
        session.remark(Remark(kind, subject, line), text if kind == "error" else subject)
    session.failed = True


def _note_retry(remark: Remark, record: Record, sessions: Sessions) -> None:
    """It goes to the attempt that failed, and to the session that replaced it."""
    current = sessions.of(record)
    if not current.failed and current.stage == Stage.OVER:
        # Python's stdout was flushed after ORT's stderr, so the retry is already past.
        failed = [
            number
            for number, session in enumerate(sessions.all)
            if session.failed and ("python_retry", remark.line) not in session.remarked
        ]
        for session in sessions.all[failed[0] : failed[0] + 2] if failed else [current]:
            session.remark(remark, remark.line)
        return
    current.remark(remark, remark.line)
    if current.stage >= Stage.INITIALIZING:
        sessions.for_next.append(remark)


def _read_parser_block(
    record: Record, lines: list[str], is_whole: bool, sessions: Sessions
) -> bool:
    """TensorRT's parser reports a node over several records. True if this is one of them."""
    if start := _BLOCK_START.match(lines[0]):
        session = sessions.at(Stage.PARTITIONING, record)
        refusal = ParserRefusal(start[1], start[2] or "", None, "", record.quote(lines[0]))
        session.log.parser_refusals.append(refusal)
        session.in_parser_block = True
    elif (
        not sessions.all
        or not (session := sessions.of(record)).in_parser_block
        or not (lines[0].startswith(("---", "input:", "output:")) or _RELAYED.match(record.text))
    ):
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
