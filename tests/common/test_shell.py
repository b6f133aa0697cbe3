import shlex

import pytest
from support import save_model

import placement
from placement.common import shell


@pytest.fixture
def windows(monkeypatch):
    monkeypatch.setattr(shell, "_is_windows", lambda: True)


@pytest.mark.parametrize(
    ("word", "quoted"),
    [
        ("trt,cuda", "trt,cuda"),
        ("modèle.onnx", "modèle.onnx"),
        ("", '""'),
        ("a&b's.onnx", '"a&b\'s.onnx"'),
        (r"C:\My models\m.onnx", r'"C:\My models\m.onnx"'),
        ("C:\\cache\\", r'"C:\cache\\"'),
        (r'say \"x"', r'"say \\\"x\""'),
    ],
)
def test_words_for_cmd(windows, word, quoted):
    assert shell.quote(word) == quoted
    assert shlex.split(quoted) == [word]


def test_advice_on_windows(windows, tmp_path):
    text = "g (float[4] x) => (float[4] y) { a = Tanh(x)  b = Atan(a)  y = Tanh(b) }"
    path = save_model(tmp_path, text, "my model.onnx")
    record = placement.plan(path, "cuda", ort="1.23")
    assert f'"{path}"' in record.command
    assert f'placement fix "{path}"' in record.findings[0].advice
