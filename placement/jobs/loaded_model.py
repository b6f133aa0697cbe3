"""The model under inspection, and the parts of a record that only describe the inspection."""

import importlib.metadata
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from placement import record
from placement.common.options import Options
from placement.jobs.command import command_line, describe_options
from placement.model.graph import Graph, build_graph
from placement.model.initializers import apply_overrides, describe_overrides
from placement.model.load import check_external_files, external_files, read_model
from placement.model.shapes import infer_shapes
from placement.runtime.feed import encode_override
from placement.runtime.gpus import list_gpus
from placement.runtime.ort import ModelFile


class LoadedModel:
    def __init__(
        self, path: Path, initializers: Mapping[str, Path] | None = None, needs_weights: bool = True
    ) -> None:
        self.path = path
        self.model = read_model(path)
        self.file = ModelFile(path.absolute())
        self.external_files = external_files(self.model, path)
        overrides = describe_overrides(self.model, initializers or {})
        apply_overrides(self.model, overrides)
        self.overrides = list(map(encode_override, overrides))
        if needs_weights:
            check_external_files(self.model, path)

    def graph(
        self,
        inputs: Sequence[record.Input] = (),
        measured: Mapping[str, tuple[str, Sequence[int]]] | None = None,
    ) -> Graph:
        """A fresh graph, with the shapes that follow from these inputs."""
        return build_graph(infer_shapes(self.model, input_shapes(inputs), measured or {}))

    def copy_at(self, path: Path) -> ModelFile:
        return ModelFile(path, self.file.path.parent if self.external_files else None)

    def describe(self) -> record.Model:
        model = self.model
        return record.Model(
            name=_text(self.path.name),
            path=_text(str(self.path)),
            bytes=sum(f.stat().st_size for f in (self.path, *self.external_files) if f.exists()),
            ir_version=model.ir_version,
            opsets={entry.domain: entry.version for entry in model.opset_import},
            producer=f"{model.producer_name} {model.producer_version}".strip(),
        )

    def new_record(
        self,
        mode: str,
        options: Options,
        installation: Mapping[str, Any],
        inputs: list[record.Input],
    ) -> record.Record:
        command = "plan" if mode == "planned" else "report"
        return record.Record(
            mode=mode,
            outcome="ok",
            model=self.describe(),
            environment=describe_environment(installation, with_gpus=mode == "measured"),
            options=describe_options(options, command),
            command=_text(command_line(command, self.path, options)),
            inputs=inputs,
        )


def input_shapes(inputs: Sequence[record.Input]) -> dict[str, list[int]]:
    return {entry.name: entry.shape for entry in inputs if entry.shape is not None}


def describe_environment(installation: Mapping[str, Any], with_gpus: bool) -> record.Environment:
    return record.Environment(
        placement=importlib.metadata.version("ort-placement"),
        python=installation["python"],
        python_version=installation["python_version"],
        ort_version=installation["ort_version"],
        ort_distributions=[f"{name} {v}" for name, v in installation["distributions"].items()],
        built_in_providers=installation["built_in_providers"],
        platform=installation["platform"],
        cpu_count=installation["cpu_count"],
        gpus=[gpu.name for gpu in list_gpus()] if with_gpus else [],
    )


def _text(name: str) -> str:
    """A file's name need not be valid Unicode, and JSON must be."""
    return os.fsencode(name).decode(errors="replace")
