"""Put the fixed model in its place: whole, or not at all."""

import os
import tempfile
from pathlib import Path

from placement.common.errors import PlacementError
from placement.jobs.fix.model_versions import ModelVersions, Version, checker_fault


def data_file(model: Path) -> Path:
    return model.with_name(f"{model.name}.data")


def publish(versions: ModelVersions, version: Version, path: Path) -> list[Path]:
    """A link at `path` is replaced, not followed: in a model cache it leads to a shared file."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".placement-", dir=path.parent) as folder:
            staged = Path(folder, path.name)
            external = versions.weights.export(versions.model(version), staged, data_file(staged))
            if fault := checker_fault(staged):
                raise PlacementError(f"{path} was not written: it fails the ONNX checker: {fault}")
            # The data goes first, so that the model is never there without it.
            files = [data_file(path), path] if external else [path]
            for file in files:
                os.replace(Path(folder, file.name), file)
    except OSError as error:
        raise PlacementError(f"cannot write {path}: {error.strerror}") from error
    return files[::-1]
