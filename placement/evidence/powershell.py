"""Undoes what Windows PowerShell does to a program's redirected stderr.

It turns the first line into an error report, and wraps every line at the console's width.
"""

import re
from collections.abc import Iterator

MARK = "NativeCommandError"
# The first line says where the command was, in the user's language.
_REPORT = re.compile(
    r"(?:^.*\d+ ?\n(?:\+ .*\n(?:[^+\s].*\n)?){1,4})?"
    r"^ +\+ CategoryInfo .*\n(?:.*\n){0,3}? +\+ FullyQualifiedErrorId *: NativeCommandError\w* *\n"
    r"(?: ?\n)?",
    re.MULTILINE,
)
_RECORD_START = re.compile(r"(?:\S+ : )?(?:\x1b?\[[\d;]+m)?\d{4}-\d\d-\d\d[ T]\d\d:\d\d:\d\d\.\d")
_NARROWEST_CONSOLE = 79


def unwrap(blocks: Iterator[str]) -> Iterator[str]:
    """Blocks of whole lines. They pass unchanged until one has PowerShell's mark."""
    is_wrapped = False
    width = _NARROWEST_CONSOLE
    unfinished = ""
    for block in blocks:
        is_wrapped = is_wrapped or MARK in block
        if not is_wrapped:
            yield block
            continue
        lines = _REPORT.sub("", unfinished + block).removesuffix("\n").split("\n")
        # The application's stdout isn't wrapped, so only ORT's lines show the width.
        width = max([width, *(len(line) for line in lines if _RECORD_START.match(line))])
        groups = [[lines[0]]]
        for line in lines[1:]:
            if _continues(groups[-1][-1], line, width):
                groups[-1].append(line)
            else:
                groups.append([line])
        unfinished = "\n".join(groups.pop()) + "\n" if len(groups) > 1 else ""
        yield "".join("".join(group) + "\n" for group in groups)
    if unfinished:
        yield unfinished.replace("\n", "") + "\n"


def _continues(previous: str, line: str, width: int) -> bool:
    """A wrapped line keeps its last space, unless a word had to be broken."""
    if _RECORD_START.match(line):
        return False
    if previous.endswith(" "):
        return len(previous) + len(line.partition(" ")[0]) >= width - 1
    return len(previous) >= width
