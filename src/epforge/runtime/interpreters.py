"""Clean Pythons with a chosen ONNX Runtime, for this host or under QEMU or Wine."""

import os
import sys
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from epforge.base.child import Child
from epforge.base.errors import HostError
from epforge.base.files import fingerprint
from epforge.base.locations import cache_dir, host_platform
from epforge.base.progress import Progress
from epforge.base.targets import is_foreign, is_windows, machine_of
from epforge.fetch.downloads import cached
from epforge.fetch.prefixes import Prefix, install, read_lock
from epforge.fetch.sources import Sources
from epforge.runtime.wine import find_wine, under_wine

OLDEST_ORT = "1.24.4"

_GUEST_PYTHON = "3.11"
# A server core with the instructions that ORT's wheel and Kunpeng hosts have.
_GUEST_CPU = "neoverse-n1"


@dataclass(frozen=True)
class Interpreter:
    """A Python that is to see only the standard library, epforge and the folders of `packages`."""

    command: tuple[str, ...]
    packages: tuple[Path, ...]
    environment: Mapping[str, str]

    def running(self, child: Child) -> Child:
        """`child`, with this Python in place of its own."""
        environment = {**child.environment, **self.environment}
        environment["PYTHONPATH"] = os.pathsep.join(map(str, self.packages))
        environment.pop("PYTHONHOME", None)
        return replace(child, python=(*self.command, "-S"), environment=environment)


@dataclass(frozen=True)
class Qemu:
    program: Prefix
    #: The target's Python and C library.
    guest: Prefix


def newest_ort() -> str:
    return _installed_version("onnxruntime")


def _installed_version(name: str) -> str:
    import importlib.metadata  # Too slow for a build with nothing to do.

    return importlib.metadata.version(name)


def find_qemu(target: str) -> Qemu:
    program = read_lock(f"qemu-{host_platform()}-to-{target}")
    guest = read_lock(f"guest-{target}")
    if program is None or guest is None:
        raise HostError(
            f"Programs for {target} cannot be run on {host_platform()}.", f"Use a {target} host."
        )
    return Qemu(program, guest)


def require_runner(target: str) -> None:
    """Raise unless this host can run the target's programs."""
    if is_windows(target):
        find_wine()
    elif is_foreign(target):
        find_qemu(target)


def prepare_interpreter(target: str, ort: str, sources: Sources, progress: Progress) -> Interpreter:
    command, version = [sys.executable], "{}.{}".format(*sys.version_info)
    environment: dict[str, str] = {}
    requirements = [f"onnxruntime=={ort}", f"onnx=={_installed_version('onnx')}"]
    if is_windows(target):
        command, environment = under_wine(sources, progress)
    elif is_foreign(target):
        command, environment = _under_qemu(target, sources, progress)
    if is_foreign(target):
        version = _GUEST_PYTHON
        environment["EPFORGE_CACHE_DIR"] = str(cache_dir())  # The guest cannot work it out.

    def fill(scratch: Path) -> Path:
        words: list[str | Path] = ["--target", scratch / "packages", "--no-compile", *requirements]
        sources.pip("install", words, target, version, progress)
        return scratch / "packages"

    name = f"onnxruntime-{ort}-{target}-{fingerprint(version, requirements)[:12]}"
    title = f"Installing ONNX Runtime {ort} for {target}"
    packages = cached(cache_dir() / "python" / name, title, fill, progress)
    return Interpreter(tuple(command), (packages,), environment)


def _under_qemu(
    target: str, sources: Sources, progress: Progress
) -> tuple[list[str], dict[str, str]]:
    qemu, machine = find_qemu(target), machine_of(target)
    program, guest = (install(each, sources, progress) for each in (qemu.program, qemu.guest))
    command = [
        str(program / "bin" / f"qemu-execve-{machine}"),
        *("-cpu", _GUEST_CPU, "-L", str(guest / f"{machine}-conda-linux-gnu/sysroot")),
        str(guest / "bin" / f"python{_GUEST_PYTHON}"),
    ]
    # QEMU's -E would split the path at its commas. This host's loader passes over these libraries.
    return command, {"LD_LIBRARY_PATH": str(guest / "lib")}
