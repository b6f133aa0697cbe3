"""The one exception that callers need to know."""


class PlacementError(Exception):
    """Something that the user can put right. The message is one line that names the cause."""
