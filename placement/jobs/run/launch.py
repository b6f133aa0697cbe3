"""Run the program with the hook in its environment, and otherwise as the shell would."""

import contextlib
import os
import shutil
import signal
import subprocess
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

from placement.common.errors import PlacementError
from placement.jobs.run import native
from placement.runtime import hook

_PASSED_ON = ("SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT", "SIGUSR1", "SIGUSR2", "SIGBREAK")
_WITNESS_S = 0.1


def launch(command: Sequence[str], folder: Path, saves_inputs: bool) -> int:
    """Returns the exit status, or -N after signal N."""
    env = {name: value for name, value in os.environ.items() if name != hook.INPUTS_VARIABLE}
    site = str(Path(hook.__file__).with_name("site"))
    env["PYTHONPATH"] = os.pathsep.join(filter(None, [site, env.get("PYTHONPATH")]))
    env[hook.FOLDER_VARIABLE] = str(folder)
    if saves_inputs:
        env[hook.INPUTS_VARIABLE] = "1"
    env |= native.environment(folder, command, env)
    # Windows would look beside our own interpreter before it looks on PATH.
    program = shutil.which(command[0]) if os.name == "nt" else None
    with _relaying_signals() as relay:
        try:
            relay.program = subprocess.Popen(
                [program or command[0], *command[1:]], env=env, close_fds=False
            )
        except OSError as error:
            hint = "; put python before it" * command[0].endswith(".py")
            raise PlacementError(f"cannot start {command[0]}: {error.strerror}{hint}") from error
        return relay.program.wait()


class _Relay:
    """Passes on a signal that was sent to placement alone.

    Ctrl-C and a kill of the process group reach the program too, and a second signal would cut
    its shutdown short. They also reach an idle witness, whose death tells the two cases apart.
    """

    def __init__(self) -> None:
        self.program: subprocess.Popen[bytes] | None = None
        self._witness = self._new_witness()

    def _new_witness(self) -> subprocess.Popen[bytes] | None:
        with contextlib.suppress(OSError):
            if os.name == "posix":
                return subprocess.Popen(["cat"], stdin=subprocess.PIPE, stdout=subprocess.DEVNULL)
        return None

    def handle(self, number: int, _frame: object) -> None:
        if self.program is None:
            sys.exit(128 + number)
        if self._witness:
            with contextlib.suppress(subprocess.TimeoutExpired):
                self._witness.wait(_WITNESS_S)
                self.close()
                self._witness = self._new_witness()
                return
        if os.name == "posix":  # a Windows console tells every process itself
            self.program.send_signal(number)

    def close(self) -> None:
        if self._witness:
            self._witness.communicate()


@contextlib.contextmanager
def _relaying_signals() -> Iterator[_Relay]:
    relay = _Relay()
    numbers = [getattr(signal, name) for name in _PASSED_ON if hasattr(signal, name)]
    # What is ignored, as under nohup, stays so for the program.
    before = {n: signal.getsignal(n) for n in numbers if signal.getsignal(n) != signal.SIG_IGN}
    for number in before:
        signal.signal(number, relay.handle)
    try:
        yield relay
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
        relay.close()
