"""Denoises 20 frames of noise: python app.py [MODEL]. It asks for CUDA, and takes what it gets."""

import sys
from pathlib import Path

import numpy as np
import onnxruntime as ort

model = sys.argv[1] if len(sys.argv) > 1 else Path(__file__).with_name("denoiser.onnx")
session = ort.InferenceSession(model, providers=["CUDAExecutionProvider", "CPUExecutionProvider"])
frames = np.random.default_rng(0).random((20, 1, 3, 256, 256), np.float32)
clean = [session.run(None, {"image": frame})[0] for frame in frames]
print(f"Denoised {len(clean)} frames")
