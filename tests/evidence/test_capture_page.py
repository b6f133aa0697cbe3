import re
import subprocess
import sys

from support import ROOT, save_model

from placement.evidence.profile.reader import read_profile
from placement.providers.logs import read_log


def test_the_python_example_captures_both_files(tmp_path):
    page = (ROOT / "docs" / "capture.md").read_text()
    example = re.search(r"```python\n(.*?)```", page, re.DOTALL)[1]
    save_model(tmp_path, "g (float[4, 4] x) => (float[4, 4] y) { [wave] y = Sin(x) }")
    with (tmp_path / "ort.log").open("wb") as log:
        command = [sys.executable, "-u", "-c", example]
        subprocess.run(command, cwd=tmp_path, stdout=log, stderr=log, check=True)

    (path,) = tmp_path.glob("profile_*.json")
    (kernel,) = read_profile(path).kernels
    (session,) = read_log(tmp_path / "ort.log")
    assert (kernel.name, kernel.calls) == ("wave", 10)
    assert session.counts == {kernel.provider: 1}
