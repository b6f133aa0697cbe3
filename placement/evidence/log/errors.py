"""Failures. Their words come wrapped in source locations, status codes and Python's banners."""

import re

from placement.evidence.log.records import Record
from placement.evidence.log.sessions import Sessions, Stage
from placement.evidence.log.types import LoadFailure, ParserRefusal, Remark
from placement.providers import CUDA, TENSORRT, full_name

_NOT_LOADED = [
    re.compile(pattern)
    for pattern in (
        r"Failed to create (\w+ExecutionProvider)",
        r"Specified provider '(\w+)' is not in available",
        r"(?:attempting to|Couldn't) register `(\w+)`",
        r"`?(\w+ExecutionProvider)`? (?:was not registered|is not enabled)",
        r"(?:Failed to load library|LoadLibrary failed|Error loading)"
        r".*?onnxruntime_providers_(?!shared)(\w+)\.(?:so|dll|dylib)",
    )
]
_FASTDEPLOY_WITHOUT_GPU = "Compiled fastdeploy with onnxruntime doesn't support GPU"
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
    if not record.severity and text.startswith("EP Error"):
        rest = (more for more in lines[1:] if more.startswith(" when using "))
        sessions.banner = line + next(rest, "")
    elif retry := _RETRY.match(text):
        _note_retry(
            Remark("python_retry", retry[1], f"{sessions.banner}\n{line}".strip()), record, sessions
        )
        sessions.banner = ""
    elif provider := _provider_not_loaded(text):
        missing = _MISSING_LIBRARY.search(text)
        library = "".join(filter(None, missing.groups())) if missing else None
        # Without a header it is an exception's text, which may come long after.
        is_repeat = not record.severity and sessions.all and sessions.of(record).log.load_failures
        session = sessions.of(record) if is_repeat else sessions.at(Stage.PROVIDERS, record)
        session.fail_to_load(LoadFailure(provider, library, line))
    else:
        _note_error(record, text, line, sessions)


def _provider_not_loaded(text: str) -> str | None:
    if text.startswith(_FASTDEPLOY_WITHOUT_GPU):
        return CUDA
    matches = filter(None, (pattern.search(text) for pattern in _NOT_LOADED))
    return next((full_name(match[1]) for match in matches), None)


def _note_error(record: Record, text: str, line: str, sessions: Sessions) -> None:
    if shape := _MISSING_SHAPE.search(text):
        kind, subject = "trt_missing_shape", shape[1]
    elif _FALLBACK_DISABLED.search(text):
        kind, subject = "cpu_fallback_disabled", None
    elif record.severity in ("E", "F") or text.startswith("[ONNXRuntimeError]"):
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
    # The banner is on stdout, which Python may flush long after ORT's stderr.
    unexplained = (
        session
        for session in sessions.all
        if (session.failed or session.log.load_failures)
        and ("python_retry", remark.line) not in session.remarked
    )
    is_late = current.stage == Stage.OVER and not current.failed
    attempt = next(unexplained, current) if is_late else current
    attempt.remark(remark, remark.line)
    if "Please install TensorRT libraries" in remark.line:
        attempt.fail_to_load(LoadFailure(TENSORRT, None, remark.line.partition("\n")[0]))
    if attempt.failed and attempt.stage >= Stage.INITIALIZING:
        replacement = sessions.all[sessions.all.index(attempt) + 1 :][:1]
        if replacement:
            replacement[0].remark(remark, remark.line)
        else:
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
