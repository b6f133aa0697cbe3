"""What runs in the child process, perhaps in another environment than placement's own.

These modules may import only the standard library, numpy, onnxruntime and each other (relatively),
and must run on Python 3.10.
"""
