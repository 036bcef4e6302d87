"""Checks of the compiler and the build tools."""

import re
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

from packaging.version import Version

from epforge.base.errors import HostError
from epforge.base.programs import ProgramError, output_of
from epforge.sdk import Check
from epforge.sdk.toolchain import COMPILER_REMEDY, find_cmake, find_compiler, find_ninja

GCC_FLOOR = Version("9")
CMAKE_FLOOR = Version("3.25")
NINJA_FLOOR = Version("1.10")

# Needs the C++17 library both to compile and to link.
_TEST_SOURCE = """
#include <filesystem>
#include <optional>
std::optional<std::string> Folder() { return std::filesystem::current_path().string(); }
"""


def check_compiler() -> Check:
    def failed(detail: str) -> Check:
        return Check("compiler", "failed", detail, COMPILER_REMEDY)

    try:
        command = find_compiler()
    except HostError as error:
        return failed(error.message)
    try:
        with tempfile.TemporaryDirectory() as folder:
            family, version = _identify(command)
            if family == "GCC" and Version(version) < GCC_FLOOR:
                return failed(f"{command[0]} is GCC {version}, which is older than {GCC_FLOOR}.")
            source = Path(folder, "test.cc")
            source.write_text(_TEST_SOURCE, encoding="utf-8")
            flags = ["-std=c++17", "-shared", "-fPIC", "-Wl,--no-undefined"]
            output_of([*command, *flags, source, "-o", source.with_suffix(".so")])
    except ProgramError as error:
        return failed(f"{command[0]} cannot build a C++17 library: {error}")
    return Check("compiler", "ok", f"{family} {version}, {command[0]}; a test library builds")


def check_cmake() -> Check:
    return _check_tool("CMake", find_cmake, CMAKE_FLOOR)


def check_ninja() -> Check:
    return _check_tool("Ninja", find_ninja, NINJA_FLOOR)


def _identify(command: Sequence[str]) -> tuple[str, str]:
    output = output_of([*command, "-x", "c++", "-dM", "-E", "-"])
    macros = dict(re.findall(r"^#define (\w+) (\d+)$", output, re.MULTILINE))
    # Clang comes first because it also defines GCC's macros.
    for family, names in (
        ("Clang", ("__clang_major__", "__clang_minor__", "__clang_patchlevel__")),
        ("GCC", ("__GNUC__", "__GNUC_MINOR__", "__GNUC_PATCHLEVEL__")),
    ):
        if all(name in macros for name in names):
            return family, ".".join(macros[name] for name in names)
    raise ProgramError("it is neither GCC nor Clang")


def _check_tool(name: str, find: Callable[[], Path], floor: Version) -> Check:
    remedy = f"Run `pip install --upgrade {name.lower()}`."
    try:
        path = find()
        version = re.search(r"\d+(\.\d+)+", output_of([path, "--version"]))
    except HostError as error:
        return Check(name, "failed", error.message, error.hint)
    except ProgramError as error:
        return Check(name, "failed", f"{path} does not run: {error}", remedy)
    if version is None or Version(version[0]) < floor:
        return Check(name, "failed", f"{path} is not version {floor} or later.", remedy)
    return Check(name, "ok", f"{version[0]}, {path}")
