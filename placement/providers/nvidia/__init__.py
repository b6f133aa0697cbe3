"""What NVIDIA's providers share: the driver, the libraries, and stand-ins for both."""

CUDA, TENSORRT = "CUDAExecutionProvider", "TensorrtExecutionProvider"
TENSORRT_RTX = "NvTensorRTRTXExecutionProvider"
WORKER = "providers.nvidia.worker"
# Addresses in the user's process, and the choice among devices, of which the stand-ins have one.
DEVICE_OPTIONS = "device_id|(has_)?user_compute_stream|gpu_external_(alloc|free|empty_cache)"
