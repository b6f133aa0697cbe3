"""DirectML: kernels of its own, which it may also fuse into engines."""

from placement.providers.base import ExecutionProvider

PROVIDER = ExecutionProvider(
    "DmlExecutionProvider",
    "DirectML",
    "dml",
    build="onnxruntime-directml",
    systems=("Windows",),
    leaves_shapes_on_cpu=True,
    asynchronous=True,
    takes_device_id=True,
    engine_op="DmlFusedNode",
)
