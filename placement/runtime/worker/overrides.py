"""Prepare a model for --initializer.

ORT replaces a weight before it optimises only if the model keeps that weight in an external file.
Its other way, add_initializer, comes too late: what was folded or fused has the old values.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from .standin_parser.wire import Message, _varint

_GRAPH, _INITIALIZER = 7, 5
_DIMS, _DATA_TYPE, _NAME, _RAW_DATA, _EXTERNAL_DATA, _DATA_LOCATION = 1, 2, 8, 9, 13, 14


def with_inline_weights_replaced(model: bytes, overrides: list[dict[str, Any]]) -> bytes:
    by_name = {override["name"]: override for override in overrides}

    def graph(data: memoryview) -> Iterator[bytes | memoryview]:
        for number, whole, content in _fields(data):
            override = number == _INITIALIZER and by_name.get(Message(content).text(_NAME))
            yield _sized(_INITIALIZER, _tensor(override)) if override else whole

    return b"".join(
        _sized(_GRAPH, b"".join(graph(content))) if number == _GRAPH else whole
        for number, whole, content in _fields(memoryview(model))
    )


def _tensor(override: dict[str, Any]) -> bytes:
    head = b"".join(_number(_DIMS, size) for size in override["shape"])
    head += _number(_DATA_TYPE, override["elem_type"]) + _sized(_NAME, override["name"].encode())
    if override["mapped"]:
        location = _sized(1, b"location") + _sized(2, b"replaced")
        return head + _sized(_EXTERNAL_DATA, location) + _number(_DATA_LOCATION, 1)
    with open(override["path"], "rb") as file:
        file.seek(override["offset"])
        return head + _sized(_RAW_DATA, file.read(override["bytes"]))


def _fields(data: memoryview) -> Iterator[tuple[int, memoryview, memoryview]]:
    """Each field's number, its whole encoding and its content."""
    end = 0
    while end < len(data):
        begin = end
        key, start = _varint(data, begin)
        if key & 7 == 2:
            size, start = _varint(data, start)
            end = start + size
        else:
            end = _varint(data, start)[1] if key & 7 == 0 else start + (8 if key & 7 == 1 else 4)
        yield key >> 3, data[begin:end], data[start:end]


def _encode(value: int) -> bytes:
    return bytes([value]) if value < 0x80 else bytes([value & 0x7F | 0x80]) + _encode(value >> 7)


def _number(field: int, value: int) -> bytes:
    return _encode(field << 3) + _encode(value)


def _sized(field: int, content: bytes) -> bytes:
    return _encode(field << 3 | 2) + _encode(len(content)) + content
