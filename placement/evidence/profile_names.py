"""Whether a backslash in a name is an escape: ORT escapes from 1.31, but states no version."""

import json
import re

from placement.evidence.text import decode

_AS_ORT_ESCAPES = re.compile(r'(?:[^"\\\x00-\x1f]|\\["\\bfnrt]|\\u00[01][\da-fA-F])*+')
# Through 1.20.
_FENCE_SUFFIX = "_fence_before"


def unquote(
    names: set[bytes], in_ort_layout: bool, has_memory_stats: bool
) -> tuple[dict[bytes, str], dict[str, str]]:
    """The text of each quoted name, and the other reading of those that are in doubt."""
    literal = {name: decode(name[1:-1]) for name in names}
    if in_ort_layout and any(
        text.endswith(_FENCE_SUFFIX) or not _AS_ORT_ESCAPES.fullmatch(text)
        for text in literal.values()
    ):
        return literal, {}
    try:
        escaped = {name: _unescaped(text) for name, text in literal.items() if "\\" in text}
    except ValueError:
        return literal, {}
    if not in_ort_layout:
        # A formatter wrote it, and formatters escape.
        return literal | escaped, {}
    # Memory statistics came with 1.28, but only for an arena. Without them, "a\tb" is more
    # likely a path than a tab.
    if has_memory_stats or any(re.search(r'["\\]', text) for text in escaped.values()):
        return literal | escaped, {text: literal[name] for name, text in escaped.items()}
    return literal, {literal[name]: text for name, text in escaped.items()}


def _unescaped(text: str) -> str:
    value: str = json.loads(f'"{text}"')
    # Half a surrogate pair could never be printed.
    return value.encode(errors="replace").decode()
