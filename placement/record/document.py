"""What the JSON results of the commands have in common."""

import os
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from placement.common.files import write_atomically


class Document(Struct, kw_only=True):
    format: int

    def to_json(self) -> bytes:
        return msgspec.json.encode(self) + b"\n"

    def save(self, path: str | os.PathLike[str]) -> None:
        write_atomically(Path(path), self.to_json())

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {getattr(self, 'verdict', '')}>"

    @classmethod
    def json_schema(cls) -> dict[str, Any]:
        draft = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
        return draft | msgspec.json.schema(cls)
