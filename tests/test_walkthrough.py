import re
import shlex
import sys

import onnx
from support import ROOT, run_cli

SAMPLES = ROOT / "samples"


def squeezed(text):
    return " ".join(text.split())


def test_each_step_prints_what_the_page_shows(tmp_path):
    (tmp_path / "samples").symlink_to(SAMPLES)
    page = (ROOT / "docs/walkthrough.md").read_text()
    steps = re.findall(r"```sh\n(.*?)```.*?```text\n(.*?)```", page, re.DOTALL)
    assert len(steps) == 3
    for commands, shown in steps:
        for command in commands.splitlines():
            words = [sys.executable if word == "python" else word for word in shlex.split(command)]
            result = run_cli(*words[1:], cwd=tmp_path)
            assert result.returncode == 0, result.stderr
        printed = squeezed(result.stdout + result.stderr)
        for line in shown.splitlines():
            assert squeezed(line) in printed

    assert (tmp_path / "app.placement.html").exists()
    assert run_cli("check", "app.json", "--plan", cwd=tmp_path).returncode == 1


def test_the_model_names_its_scripts_lines_and_no_local_path():
    script = (SAMPLES / "denoiser.py").read_text().splitlines()
    nodes = onnx.load(SAMPLES / "denoiser.onnx").graph.node
    metadata = "\n".join(entry.value for node in nodes for entry in node.metadata_props)
    frames = re.findall(r'File "(.*)", line (\d+).*\n +(.*)', metadata)
    own = [(int(line), code) for file, line, code in frames if not file.startswith("torch/")]
    assert {file for file, _, _ in frames if not file.startswith("torch/")} == {
        "samples/denoiser.py"
    }
    assert all(script[line - 1].strip() == code for line, code in own)
