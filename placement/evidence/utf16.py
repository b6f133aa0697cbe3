"""UTF-16LE to UTF-8, in files that may hold both.

On Windows ORT writes wide characters to the stream that the application writes bytes to.
"""

import re

BOM = b"\xff\xfe"
_NEWLINE = b"\n\0"
# Wide text has a NUL beside each ASCII character, so a run like this is narrow text.
_NARROW_TEXT = re.compile(rb"[ -~]{12}")
_LAST_WIDE_PAIR = re.compile(rb".*[ -~]\0[ -~]\0", re.DOTALL)


def safe_cut(data: bytes) -> int:
    """Where to end a block that has NULs, so that no character is split."""
    newline = data.rfind(_NEWLINE)
    if newline >= 0:
        return newline + len(_NEWLINE)
    pair = _LAST_WIDE_PAIR.match(data)
    if pair:
        return pair.end()
    # Wide text has only just begun, or the NULs are strays.
    return data.rfind(b"\n") + 1 or (0 if data.find(b"\0") > len(data) - 4 else len(data))


def to_utf8(data: bytes, after_wide: bool) -> bytes:
    """`after_wide` says that the text before this block was UTF-16."""
    parts = []
    position = 0
    wide_end = 0
    while (nul := data.find(b"\0", position)) >= 0:
        start = _wide_start(data, position, nul, after_wide)
        if wide_end <= start:
            newline = data.find(_NEWLINE, start)
            wide_end = len(data) if newline < 0 else newline + len(_NEWLINE)
        after_wide = (wide_end - start) % 2 == 0 and not _NARROW_TEXT.search(data, start, wide_end)
        if after_wide:
            end = wide_end
            text = data[start:end].decode("utf-16-le", "replace").encode()
        else:
            # Stray NULs, or wide text that something has cut or added bytes to.
            end = data.find(b"\n", nul) + 1 or len(data)
            end += data.startswith(b"\0", end)
            text = data[start:end].removeprefix(BOM)
        parts += [data[position:start], text]
        position = end
    parts.append(data[position:])
    # PowerShell may take wide output for bytes and widen it again, NULs and all.
    return b"".join(parts).replace(b"\0", b"")


def _wide_start(data: bytes, position: int, nul: int, after_wide: bool) -> int:
    """Wide text may begin before its first NUL: with a BOM, or with letters beyond Latin-1."""
    mark = data.rfind(BOM, position, nul)
    if mark >= 0:
        return mark
    lead = data[position:nul]
    # 上 holds the byte of a newline, and 一 begins with a NUL.
    follows_line = lead[-2:-1] == b"\n" and (data.find(_NEWLINE, nul) - nul) % 2 == 1
    if after_wide and not follows_line and not _NARROW_TEXT.search(lead):
        return position
    return max(position, nul - 1)
