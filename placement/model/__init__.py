"""The ONNX file as a graph without weights, and inputs for it."""
