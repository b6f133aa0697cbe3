"""Makes sure that a Python signal handler runs, even if the main thread has just gone to sleep.

A signal that comes between the interpreter's last check and a blocking call interrupts nothing, and
its handler waits for that call. A pool's worker waits so for ever, and its parent with it. So a
thread hears of each signal through the wakeup descriptor, and interrupts the main thread again.
"""

from __future__ import annotations

import _thread
import contextlib
import os
import signal
import time
from collections.abc import Callable, Collection
from typing import Any

_set_handler, _get_handler, _set_wakeup_fd = signal.signal, signal.getsignal, signal.set_wakeup_fd
_NUDGES, _PAUSE_S = 10, 0.1


class Wakeup:
    """Every method is for the main thread."""

    def __init__(self, signals: Collection[int], is_waiting: Callable[[int], bool]) -> None:
        self._signals, self._is_waiting = signals, is_waiting
        self._pipe: tuple[int, int] | None = None

    def start(self) -> None:
        # SIGURG is ignored by default, so one that was not needed does no harm.
        if self._pipe or not self._signals or _get_handler(signal.SIGURG) is not signal.SIG_DFL:
            return
        self._pipe = reading, writing = os.pipe()
        os.set_blocking(writing, False)
        _set_handler(signal.SIGURG, _ignore)
        if (own := _set_wakeup_fd(writing, warn_on_full_buffer=False)) != -1:
            _set_wakeup_fd(own)  # an event loop's, which wakes the main thread as well
        _thread.start_new_thread(self._listen, (reading, _thread.get_ident()))

    def forget(self) -> None:
        """In a forked child, which has the parent's pipe but not its thread."""
        if self._pipe:
            if (current := _set_wakeup_fd(-1)) != self._pipe[1]:
                _set_wakeup_fd(current)
            if _get_handler(signal.SIGURG) is _ignore:
                _set_handler(signal.SIGURG, signal.SIG_DFL)
            for descriptor in self._pipe:
                os.close(descriptor)
            self._pipe = None

    def set_wakeup_fd(self, original: Callable[..., int], fd: int, **options: Any) -> int:
        """To the program, ours looks like none."""
        ours = self._pipe[1] if self._pipe else -1
        old = original(ours, warn_on_full_buffer=False) if fd == -1 else original(fd, **options)
        return -1 if old == ours else old

    def _listen(self, reading: int, main_thread: int) -> None:
        signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
        with contextlib.suppress(OSError):
            while numbers := os.read(reading, 512):
                for number in set(numbers).intersection(self._signals):
                    for _ in range(_NUDGES):
                        time.sleep(_PAUSE_S)
                        if self._is_waiting(number) and _get_handler(signal.SIGURG) is _ignore:
                            signal.pthread_kill(main_thread, signal.SIGURG)


def _ignore(number: int, frame: Any) -> None:
    """Only a signal that has a handler interrupts a call."""
