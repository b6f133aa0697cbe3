import json
import os
import subprocess
import sys
from typing import NamedTuple

import pytest
from support import save_model

from placement.evidence import text

SCRIPT = """
import json, os, sys, threading, numpy, onnxruntime as ort
job = json.loads(sys.argv[1])
ort.set_default_logger_severity(job.get("severity", 0))
for logid in job.get("logids", [""]):
    options = ort.SessionOptions()
    options.enable_profiling = True
    options.log_severity_level = job.get("severity", 0)
    options.logid = logid
    options.enable_cpu_mem_arena = job.get("arena", True)
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    if job.get("parallel"):
        options.execution_mode = ort.ExecutionMode.ORT_PARALLEL
        options.inter_op_num_threads = 2
    providers = job.get("providers", ["CPUExecutionProvider"])
    session = ort.InferenceSession("model.onnx", options, providers)
def run():
    for rows in job.get("rows", [4, 4, 4]):
        session.run(None, {"x": numpy.ones((rows, 4), numpy.float32)})
threads = [threading.Thread(target=run) for _ in range(job.get("threads", 1))]
for thread in threads:
    thread.start()
for thread in threads:
    thread.join()
os.rename(session.end_profiling(), "profile.json")
"""


class Captured(NamedTuple):
    profile: os.PathLike
    log: os.PathLike


@pytest.fixture(scope="session")
def capture(tmp_path_factory):
    """Run real ORT on a graph whose input is `x`. Both streams go to the log."""

    def run(graph, python=sys.executable, env=None, **job):
        folder = tmp_path_factory.mktemp("capture")
        save_model(folder, graph)
        with (folder / "ort.log").open("wb") as log:
            command = [python, "-c", SCRIPT, json.dumps(job)]
            environment = os.environ | (env or {})
            subprocess.run(command, cwd=folder, env=environment, stdout=log, stderr=log, check=True)
        return Captured(folder / "profile.json", folder / "ort.log")

    return run


@pytest.fixture(scope="session")
def saved(tmp_path_factory):
    """Write to one scratch file. It has session scope so that property tests can use it."""
    path = tmp_path_factory.mktemp("saved") / "file"

    def save(content):
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save


@pytest.fixture(params=[text.BLOCK_BYTES, 997], ids=["one block", "small blocks"])
def block_size(request, monkeypatch):
    monkeypatch.setattr(text, "BLOCK_BYTES", request.param)
