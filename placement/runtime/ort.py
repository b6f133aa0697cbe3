"""ORT in a worker, set up as the options say: its providers loaded, its sessions observed.

This module imports neither onnx nor numpy, so that the worker can start before they load.
"""

import contextlib
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from placement.common.errors import PlacementError
from placement.common.options import Options, ProviderRequest
from placement.evidence.assignment import Claim, ClaimedNode
from placement.evidence.log import read_log
from placement.evidence.log.types import SessionLog
from placement.evidence.ort_errors import own_words
from placement.providers import CPU, CUDA, DEFAULT_ORDER, TENSORRT, display_name, match_offered
from placement.record import Provider
from placement.runtime.diagnosis import explain_no_device, explain_unavailable
from placement.runtime.process import CallFailed, Worker, WorkerDied, WorkerTimedOut

if TYPE_CHECKING:
    from placement.runtime.standins import StandIns

# The worker runs in a temporary folder, where these would otherwise point.
_PATH_OPTION = re.compile(r"(cache|file|folder|profiling)_?(path|dir|directory)$", re.IGNORECASE)


@dataclass(frozen=True)
class ModelFile:
    path: Path  # absolute, with links unresolved
    data_folder: Path | None = None  # where a copy's external data lies


@dataclass(frozen=True)
class Session:
    us: float
    providers: list[str]
    claims: list[Claim] | None


@contextlib.contextmanager
def start_ort(
    options: Options, stand_ins: "StandIns | None" = None, env: Mapping[str, str] | None = None
) -> Iterator["Ort"]:
    """Returns at once: ORT is imported in the background until `load_providers` needs it."""
    with contextlib.ExitStack() as workers:
        yield Ort(options, stand_ins, env or {}, workers)


class Ort:
    installation: dict[str, Any]
    session_folder: Path  # of the worker that made the last session, which may have died since
    requests: list[ProviderRequest]  # those that loaded, with the options that they get

    def __init__(
        self,
        options: Options,
        stand_ins: "StandIns | None",
        env: Mapping[str, str],
        workers: contextlib.ExitStack,
    ) -> None:
        self.options, self.stand_ins = options, stand_ins
        self.overrides: list[dict[str, Any]] = []
        self._env = {**(stand_ins.env if stand_ins else {}), **env}
        self._workers = workers
        self._log_start = 0
        self._start_worker()

    def _start_worker(self) -> None:
        worker = Worker(self.options.python, self._env, self.options.timeout)
        self.worker = self._workers.enter_context(worker)
        self.worker.send("installation.describe")

    def load_providers(self) -> list[Provider]:
        """Try each alone, so that one's failure costs no other its place or its options."""
        plugins = self._prepare_worker()
        providers, self.requests = [], []
        for request in self._requests(plugins):
            fault = self._fault(request, plugins)
            provider = Provider(name=request.name, status="active", options=dict(request.options))
            if fault:
                provider.status = "unavailable"
                provider.detail, provider.advice = fault
            else:
                self.requests.append(ProviderRequest(request.name, self._usable_options(request)))
            providers.append(provider)
        return providers

    def _prepare_worker(self) -> dict[str, list[str]]:
        self.installation = self.worker.receive("importing onnxruntime")
        wanted = [request.name for request in self._wanted()]
        if {CUDA, TENSORRT} & {*wanted} & {*self.installation["built_in_providers"]} and (
            not self.stand_ins
        ):
            step = "loading NVIDIA's libraries"
            self.worker.call(
                "providers.preload_nvidia_libraries", step=step, tensorrt=TENSORRT in wanted
            )
        libraries = [os.path.abspath(path) for path in self.options.plugins]
        try:
            plugins: dict[str, list[str]] = self.worker.call(
                "providers.register_plugins", libraries=libraries, wanted=wanted
            )
        except CallFailed as error:
            if libraries:
                raise PlacementError(f"--plugin: {own_words(str(error))}") from error
            return {"with_device": [], "without_device": []}
        return plugins

    def _wanted(self) -> Sequence[ProviderRequest]:
        built_in = self.installation["built_in_providers"]
        default = [ProviderRequest(name) for name in DEFAULT_ORDER if name in built_in]
        return self.options.providers or default

    def _requests(self, plugins: Mapping[str, list[str]]) -> list[ProviderRequest]:
        offered = [*self.installation["built_in_providers"], *plugins["with_device"]]
        offered += plugins["without_device"]
        extra = {
            match_offered(name, offered): options
            for name, options in self.options.provider_options.items()
        }
        requests = []
        for request in self._wanted():
            name = match_offered(request.name, offered)
            requests.append(ProviderRequest(name, {**request.options, **extra.pop(name, {})}))
        if extra:
            name = display_name(next(iter(extra)))
            raise PlacementError(f"--provider-option is for {name}, which is not in --providers")
        return requests

    def _usable_options(self, request: ProviderRequest) -> dict[str, str]:
        options = request.options
        if self.stand_ins:
            options = self.stand_ins.safe_options(request.name, options)
        return _with_absolute_paths(options)

    def _fault(
        self, request: ProviderRequest, plugins: Mapping[str, list[str]]
    ) -> tuple[str, str] | None:
        name, label = request.name, display_name(request.name)
        if name in plugins["without_device"]:
            return explain_no_device(label)
        if name not in (*self.installation["built_in_providers"], *plugins["with_device"]):
            return explain_unavailable(name, self.installation, "")
        if name == CPU:
            return None

        def probe(settings: Mapping[str, str]) -> str | None:
            step = f"loading {label}"
            error: str | None = self.worker.call(
                "providers.probe", step=step, name=name, settings=settings
            )
            return error

        try:
            error = probe(self._usable_options(request))
            if error and request.options and probe({}) is None:
                raise PlacementError(f"{label} rejects its options: {own_words(error)}")
        except WorkerTimedOut:
            raise
        except WorkerDied as crash:
            self.restart()
            error = str(crash)
        return explain_unavailable(name, self.installation, error) if error else None

    def restart(self) -> None:
        """A new process after a crash. The old one's folder stays until the end."""
        self.worker.stop()
        self._start_worker()
        self._prepare_worker()

    def settings(self, second_look: bool = False, opt_level: str | None = None) -> dict[str, Any]:
        options = self.options
        entries = options.session_options
        if second_look or self.stand_ins:
            from placement.runtime.standins import safe_session_options

            # Only the real session may write what the user asked ORT to write.
            entries = safe_session_options(entries)
        return {
            "opt_level": opt_level or options.opt_level,
            "threads": options.threads,
            "seed": options.inputs.seed,
            "custom_ops": [os.path.abspath(path) for path in options.custom_ops],
            "session_options": _with_absolute_paths(entries),
            "initializers": self.overrides,
        }

    def begin_session(
        self,
        model: ModelFile,
        requests: Sequence[ProviderRequest] | None = None,
        settings: Mapping[str, Any] | None = None,
        function: str = "session.create",
        continue_log: bool = False,
        **switches: Any,
    ) -> None:
        """Start creating a session; `await_session` ends it. Switches: see worker/session.py."""
        if not continue_log:
            self.session_folder = self.worker.folder
            self._log_start = self.worker.log_path.stat().st_size
        self.worker.send(
            function,
            model=str(model.path),
            data_folder=model.data_folder and str(model.data_folder),
            requests=[(r.name, dict(r.options)) for r in requests or self.requests],
            settings=settings or self.settings(),
            **switches,
        )

    def await_session(self, step: str = "creating the session") -> Session:
        reply = self.worker.receive(step)
        claims = reply["assignment"] and [
            Claim(provider, [ClaimedNode(*node) for node in nodes])
            for provider, nodes in reply["assignment"]
        ]
        return Session(reply["us"], reply["providers"], claims)

    def set_feed(self, values: Mapping[str, Any]) -> None:
        from placement.runtime.feed import encode_feed

        self.worker.call("session.set_feed", feed=encode_feed(values, self.worker.folder))

    def run(self, count: int, step: str) -> list[float]:
        times: list[float] = self.worker.call("session.run", step=step, count=count)
        return times

    def session_log(self) -> SessionLog:
        """What ORT has logged since the last session began."""
        part = self.worker.folder / "session.log"
        with self.worker.log_path.open("rb") as whole:
            whole.seek(self._log_start)
            part.write_bytes(whole.read())
        try:
            return max(read_log(part), key=lambda session: (bool(session.counts), session.verbose))
        except PlacementError:  # it died before it logged anything
            return SessionLog()


def _with_absolute_paths(options: Mapping[str, str]) -> dict[str, str]:
    def is_path(key: str, value: str) -> bool:
        names_a_file = key.endswith(("path", "config", "file")) and os.path.isfile(value)
        return bool(value and (_PATH_OPTION.search(key) or names_a_file))

    return {
        key: os.path.abspath(value) if is_path(key, value) else value
        for key, value in options.items()
    }
