"""Past a limit the whole command refuses in one line, under a cap that the input would break."""

import gzip
import os
import resource

import pytest
from support import run_cli, save_model

CAP = 1500 << 20
MODEL = "g (float[N] x) => (float[N] y) { y = Neg(x) }"


def doubling_calls(folder):
    header = '<domain: "local", opset_import: ["" : 17, "local" : 1]>'
    functions = [
        f"{header} f{n} (a) => (b) {{ c = local.f{n + 1}(a)  b = local.f{n + 1}(c) }}"
        for n in range(25)
    ]
    functions.append(f"{header} f25 (a) => (b) {{ b = Neg(a) }}")
    text = "\n".join([MODEL.replace("Neg", "local.f0"), *functions])
    return ["plan", save_model(folder, text, imports='"local" : 1')]


def doubling_calls_that_ort_has_begun_on(folder):
    return ["report", *doubling_calls(folder)[1:], "--providers", "cpu"]


def large_input(folder):
    return ["report", save_model(folder, MODEL), "--providers", "cpu", "--dim", f"N={2**31}"]


def endless_line(folder):
    (folder / "log.gz").write_bytes(gzip.compress(b"x" * (16 << 20)) * 200)
    return ["import", "--log", "log.gz"]


def large_profile(folder):
    with (folder / "profile.json").open("wb") as file:
        file.truncate(9 << 30)
    return ["import", "--profile", "profile.json"]


@pytest.mark.parametrize(
    ("make", "limit"),
    [
        (doubling_calls, "1,000,000 nodes"),
        (doubling_calls_that_ort_has_begun_on, "1,000,000 nodes"),
        (large_input, "limit of 4 GiB"),
        (endless_line, "limit of 16 MiB"),
        (large_profile, "limit of 8,192 MiB"),
    ],
)
def test_the_refusal_names_the_limit(tmp_path, make, limit):
    result = run_cli(
        *make(tmp_path),
        cwd=tmp_path,
        # OpenBLAS reserves address space for each core.
        env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (CAP, CAP)),
    )
    assert (result.returncode, result.stderr.count("\n")) == (2, 1)
    assert limit in result.stderr
