"""Stand-ins for NVIDIA's libraries, under which ORT's real providers partition without a GPU."""

import hashlib
import importlib.util
import json
import os
import platform
import re
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from placement.common.cache import cached_files
from placement.common.errors import PlacementError
from placement.providers.nvidia import CUDA, TENSORRT, wheel
from placement.providers.nvidia.standins.build import SOURCES, build
from placement.providers.tensorrt import predicted_version
from placement.runtime.ort import release_numbers
from placement.runtime.process import ENTRY, find_interpreter

# ORT reads these when the provider has no options. To it, an empty one is not set.
_UNSAFE_VARIABLE = re.compile(
    r"ORT_TENSORRT_\w*(CACHE|DECRYPTION|CALIBRATION|STRIPPED|PLUGIN|CONTEXT|DLA)\w*"
    r"|ORT_\w*EP_CONTEXT\w*"
)
_OLDEST_ORT = (1, 20)
# The current folder is not searched, since the worker runs elsewhere.
_FIND_PACKAGE = (
    "import sys; sys.path[:] = filter(None, sys.path); "
    "import importlib.util, json; spec = importlib.util.find_spec('onnxruntime'); "
    "print(json.dumps(spec and spec.origin))"
)


@dataclass(frozen=True)
class StandIns:
    libraries: tuple[Path, ...]

    @property
    def env(self) -> dict[str, str]:
        """Variables under which a new Python process finds CUDA and TensorRT."""

        def ahead(variable: str, *entries: str) -> str:
            return ":".join(filter(None, [*entries, os.environ.get(variable)]))

        # A library that is already loaded answers for its soname, whatever the machine's search
        # paths hold. The names are bare because LD_PRELOAD can't take a path with a space.
        return {
            "LD_LIBRARY_PATH": ahead("LD_LIBRARY_PATH", str(self.libraries[0].parent)),
            "LD_PRELOAD": ahead("LD_PRELOAD", *(library.name for library in self.libraries)),
            "PLACEMENT_WORKER": str(ENTRY),
        } | {name: "" for name in os.environ if _UNSAFE_VARIABLE.fullmatch(name)}


def prepare(python: Path | None = None) -> StandIns:
    """The stand-ins for an interpreter's ORT (default: this one's), built if not yet cached."""
    if sys.platform != "linux" or platform.machine() != "x86_64":
        raise PlacementError(
            f"planning needs x86-64 Linux, and this is {platform.system()} on "
            f"{platform.machine()}; use WSL 2 or a container (docker run --platform linux/amd64)"
        )
    package = _find_package(python)
    release = _release(package)
    cuda = wheel.provider_library(package, CUDA)
    advice = "install onnxruntime-gpu in an environment of its own and name it with --python"
    if cuda is None:
        raise PlacementError(
            f"planning needs the CUDA provider, which this ONNX Runtime {release} lacks; "
            f"{advice} (it needs no GPU)"
        )
    if release_numbers(release) < _OLDEST_ORT:
        raise PlacementError(
            f"the stand-ins fit ONNX Runtime 1.20 and later, not {release}; "
            + advice.replace("install", "install a newer")
        )
    libraries = [cuda, *filter(None, [wheel.provider_library(package, TENSORRT)])]
    version = predicted_version()
    key = f"{release}-{_fingerprint(libraries, version)}"
    return StandIns(tuple(cached_files(key, lambda to: build(libraries, version, to))))


def _find_package(python: Path | None) -> Path:
    if python is None:
        spec = importlib.util.find_spec("onnxruntime")
        origin = spec.origin if spec else None
    else:
        try:
            command = [find_interpreter(python), "-c", _FIND_PACKAGE]
            answer = subprocess.run(command, capture_output=True, stdin=subprocess.DEVNULL).stdout
            origin = json.loads(answer.splitlines()[-1])
        except OSError as error:
            raise PlacementError(f"cannot run {python}: {error.strerror}") from error
        except (ValueError, IndexError) as error:
            raise PlacementError(f"{python} is not a working Python interpreter") from error
    if not origin:
        raise PlacementError(
            f"{python or sys.executable} has no ONNX Runtime; pip install onnxruntime-gpu there"
        )
    return Path(origin).parent


def _release(package: Path) -> str:
    source = (package / "__init__.py").read_text(encoding="utf-8", errors="replace")
    found = re.search(r"""__version__ = ["'](\d+\.\d+[\w.]*)""", source)
    if not found:
        raise PlacementError(f"{package} is not a whole ONNX Runtime; reinstall onnxruntime-gpu")
    return found[1]


def _fingerprint(libraries: list[Path], version: str) -> str:
    """Tells wheels and stand-in sources apart without reading hundreds of megabytes."""
    digest = hashlib.sha256(repr((version, platform.libc_ver())).encode())
    for library in libraries:
        with library.open("rb") as stream:
            # The build id and the table of imports are at the start.
            digest.update(b"%d %b" % (library.stat().st_size, stream.read(1 << 16)))
    for source in (*SOURCES, Path(__file__).with_name("build.py"), Path(wheel.__file__)):
        digest.update(source.read_bytes())
    return digest.hexdigest()[:16]
