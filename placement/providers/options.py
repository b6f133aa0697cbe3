"""Keeps options from sessions that the user did not ask for: plans, second looks and trials.

What no provider names passes, so ORT still rejects a misspelt option as it would on a GPU.
"""

import re
from collections.abc import Mapping
from dataclasses import replace

from placement import providers
from placement.common.options import Options

_SESSION_OUTPUTS = re.compile(
    r"ep\.(context_|share_ep_contexts|stop_share_ep_contexts|enable_weightless)\w*"
    r"|session\.(compile_only|optimized_model_\w+|save_\w+|collect_node_memory_stats_to_file)"
)
_FILE_OPTIONS = [
    re.compile(r"ep\.context_\w+|optimized_model_filepath"),
    *(provider.file_options for provider in providers.ALL if provider.file_options),
]


def safe_options(provider: str, options: Mapping[str, str]) -> dict[str, str]:
    """A provider's options, but for those that need the real device or touch a real cache."""
    return {key: value for key, value in options.items() if _is_safe(provider, key)}


def safe_session_options(options: Mapping[str, str]) -> dict[str, str]:
    """The same for a session's entries, which can hold provider options as ep.<provider>.<key>."""
    return {
        key: value
        for key, value in options.items()
        if not _SESSION_OUTPUTS.fullmatch(key)
        if all(_is_safe(p.name, key.removeprefix(f"ep.{p.name.lower()}.")) for p in providers.ALL)
    }


def for_second_look(options: Options) -> Options:
    """Only the real session may write what the user asked ORT to write."""
    return replace(options, session_options=safe_session_options(options.session_options))


def writing_no_files(options: Options) -> Options:
    def kept(settings: Mapping[str, str]) -> dict[str, str]:
        return {k: v for k, v in settings.items() if not any(p.search(k) for p in _FILE_OPTIONS)}

    return replace(
        options,
        provider_options={name: kept(each) for name, each in options.provider_options.items()},
        session_options=kept(options.session_options),
    )


def _is_safe(provider: str, key: str) -> bool:
    unsafe = providers.get(provider).device_options
    return not (unsafe and unsafe.fullmatch(key))
