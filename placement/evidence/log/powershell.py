"""Undoes what Windows PowerShell does to a program's redirected stderr.

It turns the first line into an error report, and wraps every line at the console's width.
"""

import re
from collections.abc import Iterator
from itertools import pairwise

MARK = "NativeCommandError"
# The first line says where the command was, in the user's language.
_REPORT = re.compile(
    r"(?:^.*\d+ ?\n(?:\+ .*\n(?:[^+\s].*\n)?){1,4})?"
    r"^ +\+ CategoryInfo .*\n(?:.*\n){0,3}? +\+ FullyQualifiedErrorId *: NativeCommandError\w* *\n"
    r"(?: ?\n)?",
    re.MULTILINE,
)
_RECORD_START = re.compile(r"(?:\S+ : )?(?:\x1b?\[[\d;]+m)?\d{4}-\d\d-\d\d[ T]\d\d:\d\d:\d\d\.\d")
_NARROWEST_CONSOLE = 39


def unwrap(blocks: Iterator[str]) -> Iterator[str]:
    """Blocks of whole lines. They pass unchanged until one has PowerShell's mark."""
    is_wrapped = breaks_words = False
    width = _NARROWEST_CONSOLE
    unfinished = ""
    for block in blocks:
        is_wrapped = is_wrapped or MARK in block
        if not is_wrapped:
            yield block
            continue
        lines = _REPORT.sub("", unfinished + block).removesuffix("\n").split("\n")
        width = max([width, *_wrapped_lengths(lines)])
        full = [line for line in lines if len(line) == width and not line.endswith(" ")]
        breaks_words = breaks_words or sum(map(bool, map(_RECORD_START.match, full))) > 1
        groups = [[lines[0]]]
        for line in lines[1:]:
            if _continues(groups[-1][-1], line, width, breaks_words):
                groups[-1].append(line)
            else:
                groups.append([line])
        unfinished = "\n".join(groups.pop()) + "\n" if len(groups) > 1 else ""
        yield "".join("".join(group) + "\n" for group in groups)
    if unfinished:
        yield unfinished.replace("\n", "") + "\n"


def _wrapped_lengths(lines: list[str]) -> Iterator[int]:
    """The application's stdout isn't wrapped, so only ORT's lines show the width."""
    is_from_ort = False
    for previous, line in pairwise(["", *lines]):
        is_from_ort = bool(_RECORD_START.match(line)) or (is_from_ort and previous.endswith(" "))
        if is_from_ort:
            yield len(line)


def _continues(previous: str, line: str, width: int, breaks_words: bool) -> bool:
    """A wrapped line keeps its last space, unless it ends within a word."""
    if _RECORD_START.match(line):
        return False
    next_word = line.partition(" ")[0]
    if previous.endswith(" "):
        return len(previous) + len(next_word) >= width - 1
    is_too_long = len(previous.rpartition(" ")[2] + next_word) > width
    return len(previous) == width and (breaks_words or is_too_long)
