"""The folder in which watched processes leave their sessions, and notes on what went wrong."""

from __future__ import annotations

import builtins
import contextlib
import hashlib
import json
import os
import shutil
import tempfile
from collections.abc import Iterator
from threading import get_ident
from typing import Any

_MOST_NOTES = 20
# A larger model file is copied only if it looks temporary.
_SMALL_MODEL, _ALL_MODELS = 32 << 20, 4 << 30


class Folder:
    def __init__(self, path: str) -> None:
        self.path = path
        self._notes: set[str] = set()
        self._copied_bytes = 0

    def note(self, text: str) -> None:
        if text not in self._notes and len(self._notes) < _MOST_NOTES:
            self._notes.add(text)
            with contextlib.suppress(Exception):
                content = text.encode(errors="replace")
                write(os.path.join(self.path, "notes", f"{digest(content)}.txt"), content)

    @contextlib.contextmanager
    def noting(self, step: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self.fault(step, error)

    def fault(self, step: str, error: Exception) -> None:
        cause = error.strerror if isinstance(error, OSError) else None
        self.note(f"placement failed at {step}, and the program went on: {cause or repr(error)}.")

    def claim(self, name: str) -> str | None:
        """A new session's folder, unless some process has taken the name."""
        path = os.path.join(self.path, "sessions", name)
        try:
            os.mkdir(path)
        except FileExistsError:
            return None
        return path

    def keep_model(self, path: str | None, content: bytes | None) -> dict[str, Any]:
        """A program may delete or overwrite the file before anyone looks at it."""
        if not path:
            return self._keep(content or b"")
        fields: dict[str, Any] = {"model_path": (path := os.path.abspath(path))}
        if os.path.isfile(path):
            status = os.stat(path)
            fields["model_stamp"] = [status.st_size, status.st_mtime_ns]
            if status.st_size <= _SMALL_MODEL:
                with open(path, "rb") as file:
                    fields.update(self._keep(file.read()))
            elif path.startswith(tempfile.gettempdir() + os.sep):
                fields.update(self._keep(repr(fields).encode(), path))
        return fields

    def _keep(self, content: bytes, large_file: str | None = None) -> dict[str, str]:
        """A large file is never held in memory, and `content` only names it."""
        name = f"models/{digest(content)}.onnx"
        target = os.path.join(self.path, name)
        if not os.path.exists(target):
            if self._copied_bytes > _ALL_MODELS:
                return {}
            if large_file:
                os.replace(shutil.copyfile(large_file, _draft_of(target)), target)
            else:
                write(target, content)
            self._copied_bytes += os.path.getsize(target)
        return {"model_copy": name}


def digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]


def write_json(path: str, value: Any) -> None:
    write(path, json.dumps(value).encode())


def write(path: str, content: bytes) -> None:
    """Whole or not at all, since the process may be killed at any time."""
    draft = _draft_of(path)
    with builtins.open(draft, "wb") as file:
        file.write(content)
    os.replace(draft, path)


def _draft_of(path: str) -> str:
    return f"{path}.{os.getpid()}.{get_ident()}.tmp"
