"""`--redact`: a copy of any result without source text and without the folders of local paths."""

import dataclasses
import re
import shlex
from collections.abc import Iterator
from pathlib import PurePath
from typing import Any, TypeVar, cast

import msgspec

from placement.analysis.origins import INSTALLED, file_name, user_stack
from placement.common import shell
from placement.record import Boundary, Frame, Kernel, Node, Partition, Run, Span, Tensor
from placement.record.application import Application, Session

Result = TypeVar("Result")

_WITHOUT_PATHS = (Boundary, Kernel, Partition, Run, Span, Tensor)
_NAME_FIELDS = ("name", "names", "output", "module", "modules")
# These hold paths whole, which may be relative or have spaces. In prose only a pattern finds them.
_PATH_FIELDS = ("path", "python", "model", "source", "options")
_STEP = r"""[^\s/\\'"`,;:()\[\]<>|]+"""
_ROOT = rf"(?<![\w/\\.])(?:[A-Za-z]:|~|\.\.?|[/\\]{{1,2}}{_STEP})(?=[/\\]+{_STEP})"
_AFTER_SCHEME = r"(?<!:/)(?!(?<=:)//)"
# As in python -uc, bash -lc and node -e or -p. The code may be joined to the flag.
_TAKES_CODE = re.compile(r"-[a-zA-Z]{0,3}?[ce]|-p|--eval=?|--print=?")


def redact(result: Result) -> Result:
    """File names, line numbers, module paths and the model's own names stay."""
    return cast(Result, _Redactor(result).copy(result))


class _Redactor:
    def __init__(self, result: object) -> None:
        texts = set(_texts(result, ""))
        self._names = {text for field, text in texts if field in _NAME_FIELDS}
        self._names |= {name.rpartition("/")[0] for name in self._names}
        paths = {text.rpartition("=")[2] for field, text in texts if field in _PATH_FIELDS}
        folders = {path[: slash.start()] for path in paths for slash in re.finditer(r"[/\\]", path)}
        starts = [rf"(?<![\w/\\.]){re.escape(f)}(?=[/\\])" for f in folders if len(f) > 2]
        starts.sort(key=len, reverse=True)
        start = "|".join([*starts, _AFTER_SCHEME + _ROOT])
        self._path = re.compile(rf"(?:{start})(?:[/\\]+{_STEP})+")

    def copy(self, value: Any) -> Any:
        if isinstance(value, str):
            return self._path.sub(self._shorten, value)
        if isinstance(value, PurePath):
            return type(value)(value.name)
        if isinstance(value, Frame):
            # The name of a library tells its frames from the user's.
            installed = INSTALLED.search(value.file)
            return Frame(file=installed[1] if installed else file_name(value.file), line=value.line)
        if isinstance(value, Node):
            changed = {key: getattr(value, key) for key in ("answers", "attributes")}
            return msgspec.structs.replace(
                value, **self.copy(changed | {"source": user_stack(value)})
            )
        if type(value) in (list, tuple):
            return type(value)(map(self.copy, value))
        if isinstance(value, dict):
            return {key: self.copy(item) for key, item in value.items()}
        fields = {k: self.copy(v) for k, v in _fields(value).items() if k not in _NAME_FIELDS}
        if isinstance(value, Application):
            fields["command"] = self.copy(_without_code(value.command))
        elif isinstance(value, Session) and value.command:
            fields["command"] = shell.join(self.copy(_without_code(shlex.split(value.command))))
        if not fields or isinstance(value, _WITHOUT_PATHS):
            return value
        is_struct = isinstance(value, msgspec.Struct)
        return (msgspec.structs.replace if is_struct else dataclasses.replace)(value, **fields)

    def _shorten(self, found: re.Match[str]) -> str:
        """Exporters' names look like paths, and ORT adds a step to those of nodes that it fuses."""
        path = found[0]
        is_name = not self._names.isdisjoint((path.rstrip("."), path.rpartition("/")[0] or path))
        return path if is_name else file_name(path)


def _without_code(command: list[str]) -> list[str]:
    words = []
    for before, word in zip(["", *command], command, strict=False):
        if _TAKES_CODE.fullmatch(before):
            word = "..."
        elif (flag := _TAKES_CODE.match(word)) and re.search(r"[\s(;]", word):
            word = f"{flag[0]}..."
        words.append(word)
    return words


def _fields(value: Any) -> dict[str, Any]:
    if isinstance(value, msgspec.Struct):
        return msgspec.structs.asdict(value)
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    return {}


def _texts(value: Any, field: str) -> Iterator[tuple[str, str]]:
    """Every string, with the name of the field that holds it."""
    if isinstance(value, str):
        yield field, value
    elif isinstance(value, PurePath):
        yield "path", str(value)
    elif isinstance(value, Frame):
        yield "path", value.file
    elif isinstance(value, list | tuple | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _texts(item, field)
    else:
        if isinstance(value, Application):
            yield from (("path", word) for word in value.command)
        for key, item in _fields(value).items():
            yield from _texts(item, key)
