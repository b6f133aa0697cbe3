"""Small programs to watch, over a model whose results are easy to work out by hand."""

import sys
import textwrap

from support import save_model

from placement.jobs.run import run_program
from placement.jobs.run.options import Watch

CPU, CUDA = "CPUExecutionProvider", "CUDAExecutionProvider"
# Atan has no CUDA kernel.
MODEL = """g (float[N,4] x) => (float[N,4] y) {
    [double] a = Add(x, x)
    [angle] b = Atan(a)
    [flip] y = Neg(b)
}"""
PREAMBLE = """\
import os, signal, sys, threading, time
import numpy as np
import onnxruntime as ort
CPU = ["CPUExecutionProvider"]
X = np.ones((1, 4), np.float32)
def make(*arguments, **keywords):
    return ort.InferenceSession("model.onnx", *arguments, **{"providers": CPU, **keywords})
def call(session, times=1, x=X):
    return [session.run(None, {"x": x})[0] for _ in range(times)]
"""


def write_program(folder, code, name="app.py"):
    save_model(folder, MODEL)
    (folder / name).write_text(PREAMBLE + textwrap.dedent(code))
    return folder / name


def watch_program(folder, monkeypatch, code, python=sys.executable, **watch):
    monkeypatch.chdir(folder)
    return run_program([str(python), write_program(folder, code).name], Watch(**watch))


def kinds(record):
    return [finding.kind for finding in record.findings]


def profiled_calls(session):
    """The number of events that each kernel has, which must be the same for all."""
    (calls,) = {kernel.calls for kernel in session.kernels}
    return calls


def assert_traced(session):
    assert session.outcome == "ok", session.error
    assert session.nodes and not [node.name for node in session.nodes if node.fate == "unknown"]
    assert not [note for note in session.notes if "could not" in note or "by name" in note]
