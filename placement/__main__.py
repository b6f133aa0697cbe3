"""The program's entry. It starts ORT for a report before even the command line is loaded."""

import contextlib
import os
import sys

from placement.common.errors import PlacementError


def main() -> None:
    with contextlib.ExitStack() as ahead:
        if _will_need_ort(sys.argv[1:]):
            from placement.runtime.head_start import worker_ahead

            with contextlib.suppress(OSError, PlacementError):  # the command meets it again
                ahead.enter_context(worker_ahead())
        from placement import cli

        cli.main()


def _will_need_ort(arguments: list[str]) -> bool:
    """A guess from the words alone. If it is wrong, only time is lost."""
    return (
        arguments[:1] == ["report"]
        and any(word.endswith(".onnx") and os.path.isfile(word) for word in arguments)
        and not any(word.startswith(("--python", "--help", "-h")) for word in arguments)
    )


if __name__ == "__main__":
    main()
