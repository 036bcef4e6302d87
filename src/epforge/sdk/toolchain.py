"""Finds the compiler and the build tools."""

import importlib.util
import os
import shlex
import shutil
import sysconfig
from dataclasses import dataclass
from pathlib import Path

from epforge.base.errors import HostError
from epforge.base.locations import host_platform
from epforge.base.targets import is_foreign, is_windows, machine_of
from epforge.fetch.prefixes import Prefix, read_lock

COMPILER_REMEDY = (
    "Install GCC 9 or later (`apt install g++`, `dnf install gcc-c++`), or name a compiler in CXX."
)


@dataclass(frozen=True)
class Toolchain:
    #: The program's absolute path, then any arguments.
    compiler: tuple[str, ...]
    cmake: Path
    ninja: Path
    #: The packages of the pinned compiler, which may be yet to fetch. None for the host's own.
    prefix: Prefix | None = None

    def cmake_defines(self, target: str) -> dict[str, str]:
        defines = {
            "CMAKE_CXX_COMPILER": ";".join(self.compiler),
            "CMAKE_MAKE_PROGRAM": str(self.ninja),
        }
        if self.prefix:  # Its C++ library is newer than those of the hosts that it builds for.
            defines["EPFORGE_STATIC_LIBSTDCXX"] = "ON"
        if is_foreign(target):
            defines["CMAKE_SYSTEM_NAME"] = "Windows" if is_windows(target) else "Linux"
            defines["CMAKE_SYSTEM_PROCESSOR"] = machine_of(target)
        return defines


def compiler_lock(target: str, *, host: str) -> Prefix:
    prefix = read_lock(f"compiler-{host}-to-{target}")
    if prefix is None:
        raise HostError(
            f"There is no pinned compiler that runs on {host} and builds for {target}.",
            "A linux-x86_64 host can build for every target.",
        )
    return prefix


def pinned_toolchain(target: str) -> Toolchain:
    prefix = compiler_lock(target, host=host_platform())
    system = "w64-mingw32" if is_windows(target) else "conda-linux-gnu"
    compiler = prefix.location / "bin" / f"{machine_of(target)}-{system}-g++"
    return Toolchain((str(compiler),), find_cmake(), find_ninja(), prefix)


def find_toolchain(compiler: str | None = None) -> Toolchain:
    """`compiler` is a CMake list of a program and its arguments, and overrides CXX."""
    command = _locate(compiler.split(";"), "CMAKE_CXX_COMPILER") if compiler else find_compiler()
    return Toolchain(command, find_cmake(), find_ninja())


def find_compiler() -> tuple[str, ...]:
    if setting := os.environ.get("CXX", "").strip():
        try:
            # Like CMake, take a path with spaces whole if there is such a program.
            return _locate([setting] if shutil.which(setting) else shlex.split(setting), "CXX")
        except ValueError as error:
            raise HostError(f"CXX is not a command: {error}.", COMPILER_REMEDY) from error
    for name in ("c++", "g++", "clang++"):
        if shutil.which(name):
            return _locate([name], "PATH")
    raise HostError("No C++ compiler was found.", COMPILER_REMEDY)


def find_cmake() -> Path:
    # The scripts folder has only a wrapper, which would start Python for every call.
    package = importlib.util.find_spec("cmake")
    folders = package.submodule_search_locations if package else None
    return _find_tool("cmake", [f"{folder}/data/bin" for folder in folders or ()])


def find_ninja() -> Path:
    return _find_tool("ninja", [])


def _locate(command: list[str], named_by: str) -> tuple[str, ...]:
    program = shutil.which(command[0])
    if program is None:
        raise HostError(
            f"{named_by} names the compiler {command[0]}, which was not found.", COMPILER_REMEDY
        )
    return (str(Path(program).absolute()), *command[1:])


def _find_tool(name: str, first: list[str]) -> Path:
    """Prefer the pinned copy in this Python's environment, which is not always on PATH."""
    folders = [*first, sysconfig.get_path("scripts"), *os.get_exec_path()]
    program = shutil.which(name, path=os.pathsep.join(folders))
    if program is None:
        raise HostError(f"{name} was not found.", f"Run `pip install {name}`.")
    return Path(program).absolute()
