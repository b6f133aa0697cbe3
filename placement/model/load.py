"""Opens an ONNX file without its weights, or says in one line why it can't be used."""

import os
import stat
from collections.abc import Sequence
from pathlib import Path
from typing import BinaryIO

from google.protobuf.message import DecodeError
from onnx import ModelProto, NodeProto

from placement.common.errors import PlacementError
from placement.model import limits, wire
from placement.model.formats import HEAD_BYTES, describe_other_format
from placement.model.protos import (
    FunctionKey,
    all_tensors,
    call_key,
    external_fields,
    local_functions,
    stored_bytes,
    subgraphs,
)
from placement.model.utf8 import parse_with_valid_text


def load_model(path: Path) -> ModelProto:
    """The model without the data of large tensors, once its external files are seen to be whole."""
    model = read_model(path)
    check_external_files(model, path)
    return model


def check_external_files(model: ModelProto, path: Path) -> None:
    for file, needed in _external_sizes(model, path).items():
        _check_external(file, needed, path)


def read_model(path: Path) -> ModelProto:
    """As `load_model`, with no look at external files."""
    try:
        status = path.stat()
        if stat.S_ISDIR(status.st_mode):
            raise PlacementError(f"{path} is a folder, not an ONNX file{_models_in(path)}")
        if not stat.S_ISREG(status.st_mode):
            raise PlacementError(f"{path} is a pipe or a device: save the model to a file first")
        if status.st_size == 0:
            raise PlacementError(f"{path} is empty (0 bytes)")
        with path.open("rb") as file:
            model = _parse(file, status.st_size, path)
        _Extent(model).check()
    except FileNotFoundError:
        raise PlacementError(f"{path} {_absence(path)}") from None
    except OSError as error:
        raise PlacementError(f"cannot read {path}: {error.strerror}") from None
    except wire.TooLarge as error:
        raise PlacementError(f"{path} {error}") from None
    except MemoryError:
        raise PlacementError(f"there is not enough memory to read the graph of {path}") from None
    return model


def external_files(model: ModelProto, path: Path) -> list[Path]:
    """The files that hold the model's weights. Links stay unresolved, as ORT needs them."""
    return list(_external_sizes(model, path))


def _parse(file: BinaryIO, size: int, path: Path) -> ModelProto:
    head = file.read(HEAD_BYTES)
    # Writers put ir_version first, and it is a small number.
    starts_well = head[:1] == b"\x08" and head[1:2] < b"\x40"
    unknown = "is not an ONNX model"
    try:
        if size > limits.MAX_FILE_BYTES:
            problem = (
                f"is {limits.format_size(size)} and an ONNX file can't pass 2 GiB: "
                "save its weights as external data"
            )
        else:
            model = parse_with_valid_text(wire.strip_weights(file, size))
            if not model.HasField("graph"):
                problem = "has no graph: it is truncated, or not an ONNX model"
            elif not model.opset_import and model.ir_version >= 3:
                problem = "names no opset: it is truncated, or was saved without opset_import"
            else:
                return model
    except wire.Truncated as error:
        problem = (
            f"is truncated: it has {size:,} bytes and needs at least {error.needed:,}; "
            "copy or download it again"
        )
    except (wire.Malformed, DecodeError) as error:
        if starts_well and "depth" in str(error).lower():
            raise wire.too_deep() from None
        if "memory" in str(error).lower() or "alloc" in str(error).lower():
            raise MemoryError from None
        problem = "is damaged, or not an ONNX model: its protobuf encoding is invalid"
    raise PlacementError(
        f"{path} {describe_other_format(head) or (problem if starts_well else unknown)}"
    )


def _absence(path: Path) -> str:
    if path.is_symlink():
        return f"is a link to {os.readlink(path)}, which does not exist"
    return "does not exist"


def _models_in(folder: Path) -> str:
    found = sorted(folder.glob("*.onnx")) or sorted(folder.glob("onnx/*.onnx"))
    return f": try {found[0]}" if found else ""


class _Extent:
    """Counts nodes and nesting as if every call were expanded, without expanding any."""

    def __init__(self, model: ModelProto) -> None:
        self.model = model
        self.functions = local_functions(model)
        self.measured: dict[FunctionKey, tuple[int, int]] = {}
        self.entered: set[FunctionKey] = set()

    def check(self) -> None:
        self.measure(self.model.graph.node, 0)

    def measure(self, nodes: Sequence[NodeProto], depth: int) -> tuple[int, int]:
        """How many nodes these amount to, and how many levels lie below them."""
        if depth > limits.MAX_NESTING:
            raise wire.too_deep()
        count, levels = len(nodes), 0
        for node in nodes:
            inner = [self.measure(graph.node, depth + 1) for graph in subgraphs(node)]
            if self.functions and call_key(node) in self.functions:
                inner.append(self.measure_call(call_key(node), depth + 1))
            for inner_count, inner_levels in inner:
                count += inner_count
                levels = max(levels, inner_levels + 1)
        if count > limits.MAX_NODES:
            raise wire.too_many_nodes()
        if depth + levels > limits.MAX_NESTING:
            raise wire.too_deep()
        return count, levels

    def measure_call(self, key: FunctionKey, depth: int) -> tuple[int, int]:
        if key not in self.measured:
            if key in self.entered:
                raise wire.TooLarge(f"has a recursive function, {key[1]!r}, which ONNX forbids")
            self.entered.add(key)
            self.measured[key] = self.measure(self.functions[key].node, depth)
        return self.measured[key]


def _external_sizes(model: ModelProto, path: Path) -> dict[Path, int]:
    """Each external file, and how long it must be."""
    sizes: dict[str, int] = {}
    for tensor in all_tensors(model):
        fields = external_fields(tensor)
        if fields is None:
            continue
        location = fields.get("location", "")
        offset, length = fields.get("offset") or "0", fields.get("length") or "0"
        if not (location and "\0" not in location and offset.isdecimal() and length.isdecimal()):
            raise PlacementError(f"{path} has no valid place for the data of {tensor.name!r}")
        end = int(offset) + (int(length) or stored_bytes(tensor.data_type, tensor.dims) or 0)
        sizes[location] = max(end, sizes.get(location, 0))
    return {path.parent / location: size for location, size in sizes.items()}


def _check_external(file: Path, needed: int, path: Path) -> None:
    subject = f"{path} keeps its weights in {str(file)!r}, which"
    try:
        status = file.stat()
        if not stat.S_ISREG(status.st_mode):
            raise PlacementError(f"{subject} is not a file")
        with file.open("rb") as opened:
            head = opened.read(64) if status.st_size < needed else b""
    except FileNotFoundError:
        advice = "put it beside the model"
        if path.is_symlink() and (path.resolve().parent / file.name).exists():
            advice = f"link it beside the model, or give {path.resolve()}"
        elif path.parent.name == "blobs":
            advice = "give the model's path under snapshots/, not the blob that it links to"
        raise PlacementError(f"{subject} {_absence(file)}: {advice}") from None
    except OSError as error:
        raise PlacementError(f"{subject} can't be read: {error.strerror}") from None
    if head.startswith(b"version https://git-lfs"):
        raise PlacementError(f"{subject} is a Git LFS pointer: run `git lfs pull` to fetch it")
    if status.st_size < needed:
        raise PlacementError(
            f"{subject} is truncated: it has {status.st_size:,} bytes and needs {needed:,}"
        )
