"""What `placement run` costs a program once the profile has ended. The target is under 3%.

python benchmarks/run_overhead.py

The watched program alternates between a watched session and one that bypasses the hook, so that
both see the same machine. It then makes many calls, to show that memory and disk stay flat.
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import numpy as np
import onnxruntime as ort

TARGET_MS, PAIRS, MANY_CALLS = 5, 1000, 300_000
WIDTH = 256
MODEL = f"""<ir_version: 10, opset_import: ["" : 17]>
g (float[N,{WIDTH}] x, float[{WIDTH},{WIDTH}] w) => (float[N,{WIDTH}] y) {{
    a = MatMul(x, w)  b = Tanh(a)  c = MatMul(b, w)  y = Sigmoid(c) }}"""


def cpu_us(session, feed):
    started = time.thread_time_ns()
    session.run(None, feed)
    return (time.thread_time_ns() - started) / 1000


def footprint():
    """Resident kB, and kB in the hook's folder."""
    status = Path("/proc/self/status").read_text()
    files = Path(os.environ["PLACEMENT_RUN"]).rglob("*")
    disk = sum(file.stat().st_size for file in files if file.is_file())
    return int(status.split("VmRSS:")[1].split()[0]), disk // 1000


def program():
    class Unwatched(ort.InferenceSession):
        _create_inference_session = ort.InferenceSession._create_inference_session.__wrapped__
        run = ort.InferenceSession.run.__wrapped__

    def feed_of(rows):
        return {"x": np.ones((rows, WIDTH), "f"), "w": np.full((WIDTH, WIDTH), 0.01, "f")}

    options = ort.SessionOptions()
    options.intra_op_num_threads = 1
    # Two sessions of one model differ by a percent or so, which several pairs even out.
    kinds = (ort.InferenceSession, Unwatched)
    sessions = [[kind("m.onnx", options) for kind in kinds] for _ in range(9)]
    plain = sessions[0][1]
    probe = statistics.median(cpu_us(plain, feed_of(1000)) for _ in range(20))
    feed = feed_of(round(1000 * TARGET_MS * 1000 / probe))
    pairs = []
    for turn in range(-300, PAIRS):
        watched, plain = sessions[turn % len(sessions)]
        times = {each: cpu_us(each, feed) for each in (watched, plain)[:: 1 if turn % 2 else -1]}
        pairs += [(times[watched], times[plain])] * (turn >= 0)
    added = statistics.median(ours - theirs for ours, theirs in pairs)
    base = statistics.median(theirs for _, theirs in pairs)
    print(f"a call of {base / 1000:.2f} ms takes {added:.0f} µs more: {added / base:.2%}")
    ours, theirs = map(sum, zip(*pairs, strict=True))
    print(f"all calls, with the saving of counts: {ours / theirs - 1:.2%} more")

    feed, before = feed_of(1), footprint()
    for _ in range(MANY_CALLS):
        watched.run(None, feed)
    memory, disk = (after - start for after, start in zip(footprint(), before, strict=True))
    print(f"{MANY_CALLS:,} more calls add {memory} kB of memory and {disk} kB on disk")


def main():
    import onnx

    with tempfile.TemporaryDirectory() as folder:
        onnx.save(onnx.parser.parse_model(MODEL), Path(folder, "m.onnx"))
        command = [sys.executable, "-m", "placement", "run", "--", sys.executable]
        command += [os.path.abspath(__file__), "--program"]
        subprocess.run(command, cwd=folder, stderr=subprocess.DEVNULL, check=True)


if __name__ == "__main__":
    program() if "--program" in sys.argv else main()
