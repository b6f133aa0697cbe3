"""Protobuf's wire format, read in place. The worker's environment need not have `onnx`."""

from __future__ import annotations

import struct

_VARINT, _FIXED64, _SIZED, _FIXED32 = 0, 1, 2, 5


class Message:
    """One message's fields by number. Nested messages and weights stay views, never copies."""

    def __init__(self, data: memoryview) -> None:
        self._fields: dict[int, list[int | memoryview]] = {}
        position, end = 0, len(data)
        while position < end:
            key, position = _varint(data, position)
            value: int | memoryview
            if key & 7 == _VARINT:
                value, position = _varint(data, position)
            else:
                if key & 7 == _SIZED:
                    size, position = _varint(data, position)
                else:
                    size = {_FIXED64: 8, _FIXED32: 4}[key & 7]
                value = data[position : position + size]
                position += size
            self._fields.setdefault(key >> 3, []).append(value)

    def __contains__(self, number: int) -> bool:
        return number in self._fields

    def views(self, number: int) -> list[memoryview]:
        return [value for value in self._fields.get(number, ()) if not isinstance(value, int)]

    def messages(self, number: int) -> list[Message]:
        return [Message(view) for view in self.views(number)]

    def message(self, number: int) -> Message:
        """An empty one if the field is absent."""
        return Message((self.views(number) or [memoryview(b"")])[-1])

    def texts(self, number: int) -> list[str]:
        return [str(view, "utf-8", "surrogateescape") for view in self.views(number)]

    def text(self, number: int) -> str:
        return (self.texts(number) or [""])[-1]

    def integers(self, number: int) -> list[int]:
        """Packed or not."""
        numbers = []
        for value in self._fields.get(number, ()):
            if isinstance(value, int):
                numbers.append(value)
                continue
            position = 0
            while position < len(value):
                item, position = _varint(value, position)
                numbers.append(item)
        return [item - (1 << 64) if item >> 63 else item for item in numbers]

    def integer(self, number: int) -> int:
        return (self.integers(number) or [0])[-1]

    def floats(self, number: int) -> list[float]:
        return [item for view in self.views(number) for (item,) in struct.iter_unpack("<f", view)]


def _varint(data: memoryview, position: int) -> tuple[int, int]:
    value = shift = 0
    while (byte := data[position]) & 0x80:
        value |= (byte & 0x7F) << shift
        shift += 7
        position += 1
    return value | byte << shift, position + 1
