"""Keep from the stand-ins every option that could touch a real cache or that they can't serve.

What is not named here passes, so ORT still rejects a misspelt option as it would on a GPU.
"""

import re
from collections.abc import Mapping

from placement.providers import CUDA, TENSORRT

# Addresses in the user's process, and the choice among devices of which there is one.
_DEVICE = "device_id|(has_)?user_compute_stream|gpu_external_(alloc|free|empty_cache)"
_UNSAFE = {
    CUDA: re.compile(_DEVICE),
    TENSORRT: re.compile(
        rf"""{_DEVICE}
        # Files of engines, timings, calibration and EP context, and libraries to load
        | trt_\w*(cache|ep_context|decryption|calibration|weight_stripped|bytestream)\w*
        | trt_(onnx_model_folder_path|extra_plugin_lib_paths|engine_hw_compatible)
        # Calls that the stand-in lacks; none changes which nodes are offered or accepted
        | trt_(context_memory_sharing_enable|dla_enable|dla_core|load_user_initializer)
        """,
        re.VERBOSE,
    ),
}
_UNSAFE_IN_SESSION = re.compile(
    r"ep\.(context_|share_ep_contexts|stop_share_ep_contexts|enable_weightless)\w*"
    r"|session\.(compile_only|optimized_model_\w+|save_\w+|collect_node_memory_stats_to_file)"
)
# ORT reads these when the provider has no options. To it, an empty one is not set.
UNSAFE_VARIABLE = re.compile(
    r"ORT_TENSORRT_\w*(CACHE|DECRYPTION|CALIBRATION|STRIPPED|PLUGIN|CONTEXT|DLA)\w*"
    r"|ORT_\w*EP_CONTEXT\w*"
)


def safe_options(provider: str, options: Mapping[str, str]) -> dict[str, str]:
    """A provider's options, as far as they may be used under the stand-ins."""
    return {key: value for key, value in options.items() if _is_safe(provider, key)}


def safe_session_options(options: Mapping[str, str]) -> dict[str, str]:
    """The same for a session's entries, which can hold provider options as ep.<provider>.<key>."""
    return {
        key: value
        for key, value in options.items()
        if not _UNSAFE_IN_SESSION.fullmatch(key)
        and all(_is_safe(name, key.removeprefix(f"ep.{name.lower()}.")) for name in _UNSAFE)
    }


def _is_safe(provider: str, key: str) -> bool:
    return provider not in _UNSAFE or not _UNSAFE[provider].fullmatch(key)
