"""Lists of any length, in a few words."""

from collections.abc import Iterable

from placement.render.text import join_words


def some_of(words: Iterable[str], most: int = 3) -> str:
    """Such as "A, B, C and 2 more"."""
    unique = list(dict.fromkeys(words))
    if len(unique) > most + 1:
        unique = [*unique[:most], f"{len(unique) - most:,} more"]
    return join_words(unique)
