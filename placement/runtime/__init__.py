"""The only code that runs ONNX Runtime, always in a child process."""
