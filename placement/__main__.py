"""The program's entry: what saves time before the command line loads, and after it is done."""

import atexit
import contextlib
import gc
import os
import sys

from placement.common.errors import PlacementError

# The other commands make graph after graph, and must free them.
_ONE_GRAPH = (["report"], ["plan"], ["import"])


def main() -> None:
    status: list[object] = []
    if sys.argv[1:2] in _ONE_GRAPH:
        gc.disable()
        atexit.register(_leave, status)  # the first to be registered, so the last to run
    try:
        _run()
    except SystemExit as end:
        status.append(end.code or 0)
        raise


def _leave(status: list[object]) -> None:
    """Taking the libraries apart would only make the user wait."""
    if status and isinstance(status[0], int) and not sys.gettrace():
        with contextlib.suppress(OSError, ValueError, AttributeError):
            sys.stdout.flush()
            sys.stderr.flush()
            os._exit(status[0])


def _run() -> None:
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
