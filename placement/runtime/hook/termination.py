"""Saves the profiles where a process ends without atexit: on SIGTERM, SIGHUP and os._exit.

Python runs a handler only between bytecodes, so the signal waits for a native call to return.
"""

from __future__ import annotations

import os
import signal
import threading
from collections.abc import Callable
from typing import Any

from .wakeup import Wakeup

_set_handler, _get_handler = signal.signal, signal.getsignal
_SIGNALS = (signal.SIGTERM, signal.SIGHUP) if os.name == "posix" else ()


class Termination:
    """Stands in for a signal's default action, and to the program looks like it."""

    def __init__(self, save: Callable[[], None]) -> None:
        self._save = save
        self.wakeup = Wakeup(_SIGNALS, self._handles)

    def __call__(self, number: int, frame: Any) -> None:
        if self._handles(number):  # else the program's own handler is passing it on
            _set_handler(number, signal.SIG_DFL)
            self._save()
            signal.raise_signal(number)

    def _handles(self, number: int) -> bool:
        current: object = _get_handler(number)
        return current is self

    def catch(self) -> None:
        if threading.current_thread() is threading.main_thread():
            self.wakeup.start()
            self._replace(signal.SIG_DFL, self)

    def release(self) -> None:
        """In a forked child, until it has a session."""
        if threading.current_thread() is threading.main_thread():
            self._replace(self, signal.SIG_DFL)
            self.wakeup.forget()

    def _replace(self, old: Any, new: Any) -> None:
        for number in _SIGNALS:
            if _get_handler(number) is old:
                _set_handler(number, new)

    def set_handler(self, original: Callable[..., Any], signalnum: int, handler: Any) -> Any:
        """uvicorn, for one, restores the default and then raises the signal again."""
        is_ours = signalnum in _SIGNALS and handler is signal.SIG_DFL
        return self._disguised(original(signalnum, self if is_ours else handler))

    def get_handler(self, original: Callable[..., Any], signalnum: int) -> Any:
        return self._disguised(original(signalnum))

    def _disguised(self, handler: Any) -> Any:
        return signal.SIG_DFL if handler is self else handler
