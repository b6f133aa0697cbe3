"""Versions of the model: each made from the last by one remedy, and checked before it is kept."""

import itertools
import os
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import onnx

from placement.analysis.compare.outputs import compare_outputs, largest_difference
from placement.analysis.compare.wording import describe_difference
from placement.analysis.fix.score import Score, score_of
from placement.common.errors import PlacementError
from placement.common.options import Options
from placement.jobs.compare.timed_session import reason
from placement.jobs.fix.evaluate import Evaluator
from placement.jobs.fix.proposals import Proposal
from placement.model.edits import load_editable
from placement.record import Record
from placement.remedies.editor import ModelEditor, Refusal
from placement.remedies.freeze_dims import FREEZE
from placement.remedies.weights import Weights
from placement.runtime.process import WorkerError
from placement.runtime.values import Array, Outputs

RTOL, ATOL = 1e-4, 1e-5


@dataclass(eq=False)
class Version:
    versions: "ModelVersions"
    path: Path
    options: Options
    parent: "Version | None" = None
    proposal: Proposal | None = None
    text: str = ""  # what the remedy did
    by_reference: bool = False  # its outputs are onnx's, since it fails on CPU

    @cached_property
    def record(self) -> Record:
        return self.versions.evaluator.inspect_trial(self.path, self.options)

    @cached_property
    def score(self) -> Score:
        return score_of(self.record)

    @cached_property
    def outputs(self) -> list[Outputs]:
        try:
            return self.versions.evaluator.outputs(self.path)
        except PlacementError:
            # ORT's CPU kernel may lack the very form that a rewrite is for.
            if self.parent or not (outputs := self.versions.evaluator.reference_outputs()):
                raise
            self.by_reference = True
            return outputs

    def since(self, ancestor: "Version | None") -> list["Version"]:
        """The steps that led here."""
        if self is ancestor or self.parent is None:
            return []
        return [*self.parent.since(ancestor), self]

    @property
    def reference(self) -> "Version":
        """The latest version that was allowed to change results."""
        exact = self.proposal and not self.proposal.remedy.lossy
        return self.parent.reference if self.parent and exact else self


class ModelVersions:
    def __init__(self, evaluator: Evaluator, folder: Path) -> None:
        self.evaluator, self.weights = evaluator, Weights(folder)
        self.original = Version(self, evaluator.model.path, evaluator.options)
        self._paths = (folder / f"trial{number}.onnx" for number in itertools.count())

    @cached_property
    def _adopted(self) -> onnx.ModelProto:
        model = load_editable(self.original.path)
        self.weights.adopt(model, self.original.path.parent)
        return model

    def model(self, version: Version) -> onnx.ModelProto:
        return load_editable(version.path) if version.parent else self._adopted

    def apply(self, parent: Version, proposal: Proposal) -> Version:
        options = parent.options
        editor = ModelEditor(self.model(parent), self.weights, options.initializers)
        text = "; ".join([proposal.remedy.apply(editor, proposal.case), *editor.remarks])
        path = next(self._paths)
        path.write_bytes(editor.finish().SerializeToString())
        if proposal.remedy is FREEZE:
            options = replace(options, inputs=replace(options.inputs, dims={}))
        return Version(self, path, options, parent, proposal, text)

    def verify(self, steps: Sequence[Version]) -> None:
        """Raises `Refusal` unless the last is a valid model, and each exact step was exact."""
        if fault := checker_fault(steps[-1].path, full=self._passes_full_check):
            also = ", as the original does" * bool(checker_fault(self._adopted_path))
            raise Refusal(f"the result fails the ONNX checker{also}: {fault}")
        try:
            self.original.outputs  # noqa: B018
        except PlacementError as error:
            raise Refusal(
                f"the result can't be checked, since the original fails on CPU ({words(error)}); "
                "give valid inputs with --inputs"
            ) from error
        for step in steps:
            try:
                runs = list(zip(step.outputs, step.reference.outputs, strict=True))
            except PlacementError as error:
                raise Refusal(f"the result fails on CPU: {words(error)}") from error
            for outputs, expected in runs:
                worst = largest_difference(compare_outputs(outputs, expected))
                if worst and not _matches(outputs, expected):
                    raise Refusal(f"it changed the outputs on CPU: {describe_difference(worst)}")

    @cached_property
    def _adopted_path(self) -> Path:
        """The checker refuses external data behind links, so it is shown a copy."""
        path = next(self._paths)
        path.write_bytes(self._adopted.SerializeToString())
        return path

    @cached_property
    def _passes_full_check(self) -> bool:
        return checker_fault(self._adopted_path, full=True) is None


def checker_fault(path: Path, full: bool = False) -> str | None:
    try:
        onnx.checker.check_model(path, full_check=full)
    except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError) as error:
        return str(error).strip().splitlines()[0]
    return None


def words(error: Exception) -> str:
    return (reason(error) if isinstance(error, WorkerError) else str(error)).rstrip(".")


def _matches(outputs: Outputs, expected: Outputs) -> bool:
    def same(own: Array, other: Array) -> bool:
        if own.shape != other.shape or own.dtype != other.dtype:
            return False
        if own.dtype.kind in "iubOSU":
            return bool(np.array_equal(own, other))
        wide = np.result_type(own.dtype if own.dtype.kind in "fc" else np.float32, np.float32)
        return bool(np.allclose(own.astype(wide), other.astype(wide), RTOL, ATOL, equal_nan=True))

    return all(
        len(outputs[name]) == len(parts) and all(map(same, outputs[name], parts))
        for name, parts in expected.items()
    )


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
