"""Runs CMake and Ninja so that no way of stopping them spoils the next run."""

import os
import re
import shlex
import time
from collections.abc import Mapping
from pathlib import Path

from epforge.base.files import try_lock
from epforge.base.programs import PIPE, STDOUT, Command, started
from epforge.base.progress import Progress
from epforge.sdk.diagnostics import NINJA_STATUS, tool_error

# Exists while a tool runs, and after one was cut short. Every process that the tool starts inherits
# a lock on it, which is how the next run knows of compilers that outlived a killed Ninja.
_RUNNING = ".epforge/running"
# A daemon, such as a compiler cache's, may have inherited that lock for good.
_ORPHAN_PATIENCE_SECONDS = 120


def run_tool(
    title: str,
    command: Command,
    tree: Path,
    progress: Progress,
    variables: Mapping[str, str] = os.environ,
) -> list[str]:
    """Run a tool that works in the build folder `tree`. Its output is logged and returned.

    A failure is raised with its first error, and `title` names the work in that message.
    """
    progress.record(f"$ {shlex.join(map(str, command))}")
    # The output is searched for errors, so it must be in English and without colours.
    environment = {**variables, "NINJA_STATUS": "[%f/%t] ", "LANGUAGE": "en"}
    environment.pop("CLICOLOR_FORCE", None)
    lines = []
    (tree / _RUNNING).parent.mkdir(parents=True, exist_ok=True)
    with (tree / _RUNNING).open("wb") as running:
        lock = running.fileno()
        try_lock(lock)
        with started(command, environment, stdout=PIPE, stderr=STDOUT, inherited=[lock]) as process:
            for line in process.stdout or ():
                lines.append(line.decode(errors="replace").rstrip("\r\n"))
                progress.record(lines[-1])
                if status := NINJA_STATUS.match(lines[-1]):
                    progress.advance(int(status[1]), int(status[2]), status[3])
            process.wait()
    if process.returncode == 0:
        (tree / _RUNNING).unlink()
        return lines
    if process.returncode > 0:
        discard_unfinished(tree)  # A linker that was killed for its memory leaves half a file.
    raise tool_error(title, process.returncode, lines, progress.log)


def was_cut_short(tree: Path) -> bool:
    return (tree / _RUNNING).exists()


def wait_for_orphans(tree: Path, progress: Progress) -> None:
    """Wait until nothing that a killed run started can still write to the tree."""
    if not was_cut_short(tree):
        return
    deadline = time.monotonic() + _ORPHAN_PATIENCE_SECONDS
    with (tree / _RUNNING).open("ab") as running:
        if not try_lock(running.fileno()):
            progress.say(f"Waiting for the compilers of an interrupted build in {tree}")
        while not try_lock(running.fileno()) and time.monotonic() < deadline:
            time.sleep(0.1)


def discard_unfinished(tree: Path) -> None:
    """Remove the files that the last run wrote, and that Ninja has only an older record of.

    Ninja could take them for that older, complete file. It redoes those that it has no record of.
    """
    running = tree / _RUNNING
    began = running.stat().st_mtime_ns
    for path, recorded in ninja_records(tree).items():
        inside = path.resolve().is_relative_to(tree)
        if inside and path.is_file() and recorded < began <= path.stat().st_mtime_ns:
            path.unlink()
    running.unlink()


def ninja_records(tree: Path) -> dict[Path, int]:
    """When Ninja last made each file, in nanoseconds."""
    log = tree / ".ninja_log"
    text = os.fsdecode(log.read_bytes()) if log.exists() else ""
    records = re.findall(r"^\d+\t\d+\t(\d+)\t(.+)\t\w+$", text, re.MULTILINE)
    return {tree / name: int(nanoseconds) for nanoseconds, name in records}
