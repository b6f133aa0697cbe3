"""A file as people keep it, turned into blocks of plain UTF-8 with LF line ends."""

import codecs
import re
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from importlib.util import find_spec
from itertools import chain
from pathlib import Path
from typing import Any

import msgspec

from placement.common.errors import PlacementError
from placement.evidence import limits, utf16

# zlib-ng unpacks three times as fast, but an install with --no-deps may lack it.
zlib: Any = import_module("zlib_ng.zlib_ng" if find_spec("zlib_ng") else "zlib")

BLOCK_BYTES = 1 << 16
_SKIMMED_BYTES = 1 << 19  # at a time, in a pass that parses nothing
_HEAD_BYTES = 4096
_GZIP_MAGIC = b"\x1f\x8b"
_GZIP_WINDOW = 16 + zlib.MAX_WBITS
_BIG_ENDIAN = re.compile(rb"\xfe\xff|(?:\0[\t-~]){4}")
_DOCKER_ENTRY = re.compile(rb'\s*\{\s*"log"\s*:\s*"')
_ARCHIVES = {
    b"PK\x03\x04": "a zip archive",
    b"\xfd7zXZ": "an xz archive",
    b"BZh9": "a bzip2 archive",
    b"\x28\xb5\x2f\xfd": "a zstd archive",
    b"7z\xbc\xaf": "a 7z archive",
}
# Those that terminals use are left out.
_CONTROLS = bytes([*range(0x01, 0x07), *range(0x0E, 0x1B)])
_ONNX_MODEL = re.compile(rb"\x08[\x01-\x20][\x12\x1a\x22\x28\x3a]|.{0,4}ORTM", re.DOTALL)
_LOOKALIKES = [
    (rb"\Aversion https://git-lfs", "a Git LFS pointer (fetch the file with git lfs pull)"),
    (rb"(?i)\A\s*<(?:!doctype|html)", "a web page"),
    (rb'"cat"\s*:\s*"(?:Session|Node)"', "an ORT profile (give it as --profile)"),
    (rb"\[[VIWEF]:onnxruntime:| ort::\w+", "an ORT log (give it as --log)"),
    (rb'\A\s*\{\s*"format"\s*:\s*\d', "a placement record (give it to placement report)"),
    (rb'"traceEvents"|"ph"\s*:', "another program's trace"),
    (rb'\A\s*(?:\{\s*["}]|\[\s*[\[{"\]]|\[[\d\s,.]*\]\s*\Z)', "some other JSON"),
]


class _DockerEntry(msgspec.Struct):
    log: str


class TextFile:
    """Blocks end at a line's end, except within a line that is longer than a block."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.head = b""
        self.cut_short = False  # known only for gzip, once every block has been read
        self.share_read = 1.0  # of the file on disk; all of it for a pipe, whose size is unknown
        self._is_packed = False
        self._unused = 0  # bytes read from a gzip file and not yet unpacked

    def blocks(self) -> Iterator[bytes]:
        blocks = self._decoded(self._looking_ahead())
        first = next(blocks, b"")
        self._refuse_binary(first)
        blocks = chain([first], blocks)
        if _DOCKER_ENTRY.match(first):
            blocks = self._decoded(map(_docker_output, self.whole_lines(blocks)))
        for block in blocks:
            if len(self.head) < _HEAD_BYTES:
                self.head = (self.head + block[:_HEAD_BYTES]).lstrip(b" \n")
            yield block

    def whole_lines(self, blocks: Iterator[bytes]) -> Iterator[bytes]:
        rest = b""
        for block in blocks:
            end = block.rfind(b"\n") + 1
            if len(rest) + (block.find(b"\n") if end else len(block)) > limits.MAX_LINE_BYTES:
                raise PlacementError(
                    f"{self.path} has a line longer than the limit of "
                    f"{limits.MAX_LINE_BYTES // limits.MIB} MiB; it looks like {self.looks_like()}"
                )
            if end:
                yield rest + block[:end]
                rest = b""
            rest += block[end:]
        if rest:
            yield rest

    def looks_like(self) -> str:
        matches = (kind for pattern, kind in _LOOKALIKES if re.search(pattern, self.head))
        return next(matches, "plain text" if self.head else "blank space")

    def count(self, text: bytes, most: int) -> int:
        """How often `text` occurs, by a pass of its own that stops beyond `most`. 0 in a pipe."""
        found, edge, before = 0, len(text) - 1, b""
        for block in TextFile(self.path)._unpacked(_SKIMMED_BYTES) if self._size() else ():
            found += block.count(text) + (before + block[:edge]).count(text)
            before = (before + block[-edge:])[-edge:]
            if found > most:
                break
        return found

    def _looking_ahead(self) -> Iterator[bytes]:
        """A gzip file that is heading for a limit is first only unpacked, which is far quicker."""
        total, size, looked = 0, self._size(), False
        most = min(limits.MAX_UNPACKED_BYTES, limits.MAX_GZIP_RATIO * size)
        for block in self._unpacked(BLOCK_BYTES):
            total += len(block)
            too_fast = size and total > max(most * limits.NEAR * self.share_read, limits.MIB)
            # One endless line soon meets its own limit, whose message says more.
            if self._is_packed and too_fast and not looked and b"\n" in block:
                deque(TextFile(self.path)._unpacked(_SKIMMED_BYTES), maxlen=0)
                looked = True
            yield block

    def _unpacked(self, block_bytes: int) -> Iterator[bytes]:
        size = self._size()
        self._check_size(size)
        with self.path.open("rb") as file:
            first = file.read(max(BLOCK_BYTES, _HEAD_BYTES))
            blocks: Iterator[bytes] = chain([first], iter(lambda: file.read(BLOCK_BYTES), b""))
            total = 0
            self._is_packed = first.startswith(_GZIP_MAGIC)
            if self._is_packed:
                blocks = self._gunzipped(blocks, block_bytes)
            for block in blocks:
                if not total:
                    self._refuse_archive(block)
                total += len(block)
                self._check_size(total)
                self.share_read = (file.tell() - self._unused) / size if size else 1.0
                yield block

    def _gunzipped(self, blocks: Iterator[bytes], block_bytes: int) -> Iterator[bytes]:
        """The gzip module would lose the last block of a file that was cut short."""
        stream = zlib.decompressobj(_GZIP_WINDOW)
        packed = unpacked = 0
        for data in blocks:
            packed += len(data)
            while data:
                if stream.eof:
                    if not _GZIP_MAGIC.startswith(data[:2]):
                        return  # padding
                    stream = zlib.decompressobj(_GZIP_WINDOW)
                block = stream.decompress(data, block_bytes)
                data = stream.unused_data if stream.eof else stream.unconsumed_tail
                unpacked, self._unused = unpacked + len(block), len(data)
                allowed = limits.MAX_GZIP_RATIO * (packed - len(data))
                if unpacked > max(allowed, limits.GZIP_RATIO_APPLIES_FROM):
                    raise PlacementError(
                        f"{self.path} unpacks to over {limits.MAX_GZIP_RATIO} times its size, "
                        "which is the limit; no profile or log shrinks that much"
                    )
                yield block
        yield stream.flush()
        self.cut_short = not stream.eof

    def _size(self) -> int:
        """0 for a pipe, which can be read only once."""
        return self.path.stat().st_size if self.path.is_file() else 0

    def _check_size(self, size: int) -> None:
        if size > limits.MAX_UNPACKED_BYTES:
            raise PlacementError(
                f"{self.path} holds more than the limit of "
                f"{limits.MAX_UNPACKED_BYTES // limits.MIB:,} MiB; capture fewer runs"
            )

    def _refuse_archive(self, start: bytes) -> None:
        kinds = [kind for magic, kind in _ARCHIVES.items() if start.startswith(magic)]
        if start.startswith(b"ustar", 257):
            kinds.append("a tar archive")
        if start.startswith(_GZIP_MAGIC):
            kinds.append("packed with gzip twice")
        if kinds:
            raise PlacementError(f"{self.path} is {kinds[0]}; unpack it first")

    def _refuse_binary(self, start: bytes) -> None:
        """Searching gigabytes of weights for text would take minutes."""
        controls = len(start) - len(start.translate(None, _CONTROLS))
        if controls * 50 > len(start) and not re.search(rb':onnxruntime:|"cat"', start):
            kind = "an ONNX model" if _ONNX_MODEL.match(start) else "binary data"
            raise PlacementError(
                f"{self.path} is neither a profile nor a log: it looks like {kind}"
            )

    @staticmethod
    def _decoded(blocks: Iterator[bytes]) -> Iterator[bytes]:
        first = next(blocks, b"")
        blocks = chain([first], blocks)
        if _BIG_ENDIAN.match(first):
            blocks = (text.encode() for text in codecs.iterdecode(blocks, "utf-16-be", "replace"))
        rest = b""
        wide = False
        for block in blocks:
            if not rest and not block.strip(b"\0"):
                continue  # the hole that log rotation leaves
            data = rest + block
            has_nuls = b"\0" in data
            end = utf16.safe_cut(data) if has_nuls else data.rfind(b"\n") + 1 or len(data)
            rest = data[end:]
            yield _tidied(utf16.to_utf8(data[:end], wide) if has_nuls else data[:end])
            wide = has_nuls
        yield _tidied(utf16.to_utf8(rest, wide))


def _tidied(block: bytes) -> bytes:
    if not block.isascii():
        block = block.replace(codecs.BOM_UTF8, b"")
    if b"\r" in block:
        if b"\n" not in block:
            return block.replace(b"\r", b"\n")
        # Text mode on Windows makes CRCRLF of a CRLF.
        block = block.replace(b"\r\n", b"\n").replace(b"\r\n", b"\n")
    return block


def _docker_output(block: bytes) -> bytes:
    """What the container printed, from Docker's json-file log."""
    parts = []
    for line in block.split(b"\n"):
        try:
            parts.append(msgspec.json.decode(line, type=_DockerEntry).log.encode())
        except (ValueError, RecursionError):
            continue
    return b"".join(parts)


def decode(data: bytes) -> str:
    """UTF-8, or else what an older Windows editor saves."""
    try:
        return data.decode()
    except UnicodeDecodeError:
        return data.decode("cp1252", "replace")


@contextmanager
def explaining_failures(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise PlacementError(f"cannot read {path}: {error.strerror}") from error
    except zlib.error as error:
        raise PlacementError(f"{path} is a damaged gzip file; copy it again") from error
    except MemoryError as error:
        raise PlacementError(f"not enough memory to read {path}; capture fewer runs") from error
