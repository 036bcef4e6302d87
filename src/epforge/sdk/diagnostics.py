"""Finds what matters in the output of CMake, Ninja and the compiler."""

import os
import re
import signal
import tempfile
from collections.abc import Sequence
from itertools import takewhile
from pathlib import Path

from epforge.base.errors import CheckError, EpforgeError, HostError
from epforge.sdk.toolchain import COMPILER_REMEDY

NINJA_STATUS = re.compile(r"\[(\d+)/(\d+)\] (.*)")

_MAX_LINES = 8
_MAX_WIDTH = 400
# A tool that fails removes its temporary files, so a disk that was full has a little room again.
_LEAST_BYTES, _LEAST_FILES = 2**20, 32

_ERROR = re.compile(r"\berror: |undefined reference|multiple definition|cannot find -l")
_NO_ROOM = re.compile(r"No space left on device|Disk quota exceeded")
_CMAKE_TRAILERS = ("Call Stack", "-- ", "CMake Error", "CMake Warning")

# Signs that the machine is at fault, and not the source.
_HOST_FAULTS = (
    (r"CMake(Test|Determine)CXXCompiler|CMAKE_CXX_COMPILER|epforge needs GCC", COMPILER_REMEDY),
    (r"cannot find (-l|lib)(a|t|ub)san", "Install the compiler's sanitizer libraries."),
    (r"Killed signal|out of memory|memory exhausted", "Memory may have run out: lower --jobs."),
)


def tool_error(stage: str, status: int, output: Sequence[str], log: Path | None) -> EpforgeError:
    where = f"The full log is {log}"
    if sign := _sign_of_a_full_disk(output, log):
        return HostError(
            f"{stage} failed, because a disk is full: {sign}",
            f"Free some room, or choose other folders with --build-dir and TMPDIR. {where}",
        )
    if status < 0:
        return CheckError(f"{stage} was stopped ({signal.strsignal(-status)}).", where)
    lines = _first_error(output)[:_MAX_LINES]
    shown = (line if len(line) <= _MAX_WIDTH else f"{line[:_MAX_WIDTH]} ..." for line in lines)
    message = "\n  ".join([f"{stage} failed:", *shown])
    for pattern, remedy in _HOST_FAULTS:
        if re.search(pattern, message):
            return HostError(message, f"{remedy} {where}")
    return CheckError(message, where)


def _sign_of_a_full_disk(output: Sequence[str], log: Path | None) -> str | None:
    """CMake may blame the compiler, and give the cause further down or not at all."""
    if line := next(filter(_NO_ROOM.search, output), None):
        return line.strip()[-_MAX_WIDTH:]
    for folder in filter(None, [log and log.parent, Path(tempfile.gettempdir())]):
        disk = os.statvfs(folder)
        # A file system without such a limit gives 0 as the total.
        is_full = disk.f_blocks and disk.f_bavail * disk.f_frsize < _LEAST_BYTES
        if is_full or (disk.f_files and disk.f_favail < _LEAST_FILES):
            return f"No space left for {folder}"
    return None


def count_warnings(output: Sequence[str]) -> int:
    # A header's warning comes again with each file that includes it.
    return len({line for line in output if ": warning: " in line})


def _first_error(output: Sequence[str]) -> list[str]:
    lines = [line for line in output if line.strip()]
    for index, line in enumerate(lines):
        rest = lines[index + 1 :]
        if line.startswith("CMake Error"):
            return [line, *takewhile(lambda text: not text.startswith(_CMAKE_TRAILERS), rest)]
        if line.startswith("FAILED: "):
            # The command comes first. It is long, and the log has it.
            printed = list(takewhile(_is_from_the_command, rest[1:]))
            return _first_diagnostic(printed) or [line]
    return lines[-_MAX_LINES:]


def _is_from_the_command(line: str) -> bool:
    return not (NINJA_STATUS.match(line) or line.startswith("ninja: "))


def _first_diagnostic(lines: list[str]) -> list[str]:
    start = next((index for index, line in enumerate(lines) if _ERROR.search(line)), None)
    # A linker's closing line says only that it failed. The cause is above it.
    if start is None or re.search(r"ld returned|linker command failed", lines[start]):
        return lines[-_MAX_LINES:]
    # An error inside a template is of little use without the line that caused it.
    origin = [line for line in lines[:start] if "required from here" in line][-1:]
    details = takewhile(lambda line: not _ERROR.search(line), lines[start + 1 :])
    return [*origin, lines[start], *details]
