"""Kernel names that a profile alone leaves in doubt."""

from collections.abc import Collection

from placement.evidence.profile_types import Profile


def settle_names(profile: Profile, known: Collection[str]) -> None:
    """Choose the reading that the model or the log knows.

    ORT labels an unnamed node <op>_<index>, which exporters also use as a real name, and through
    1.30 it wrote backslashes unescaped.
    """
    for kernel in profile.kernels:
        if kernel.label in known or not known:
            kernel.name = kernel.label
        elif kernel.alternative_name in known:
            kernel.name = kernel.alternative_name or ""
