"""The stand-in for TensorRT's ONNX parser. It runs in the worker."""
