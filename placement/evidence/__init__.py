"""Readers of ONNX Runtime's profiles and logs."""
