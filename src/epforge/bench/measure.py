"""Times commands, and compares two of them fairly."""

import os
import shlex
import subprocess
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from epforge.base.errors import CheckError, HostError, UsageError

Command = Sequence[str | Path]


@dataclass(frozen=True)
class Run:
    seconds: float
    #: Of the largest process among the command and all that it started.
    peak_bytes: int
    stdout: bytes


@dataclass(frozen=True)
class Comparison:
    """Minima, because other work on the machine can only add time."""

    seconds: float
    baseline_seconds: float
    rounds: int

    @property
    def ratio(self) -> float:
        return self.seconds / self.baseline_seconds


def run(command: Command, environment: Mapping[str, str]) -> Run:
    with tempfile.TemporaryFile() as stdout, tempfile.TemporaryFile() as stderr:
        started = time.perf_counter()
        with subprocess.Popen(command, env=environment, stdout=stdout, stderr=stderr) as process:
            try:
                _, status, usage = os.wait4(process.pid, 0)
            except KeyboardInterrupt:
                process.terminate()
                process.wait()
                raise
        seconds = time.perf_counter() - started
        stdout.seek(0)
        stderr.seek(0)
        if status := os.waitstatus_to_exitcode(status):
            said = (stderr.read() or stdout.read()).decode(errors="replace").strip()
            kind = {2: UsageError, 3: HostError}.get(status, CheckError)
            raise kind(
                f"Nothing was measured, because `{shlex.join(map(str, command))}` failed:",
                "\n".join(said.splitlines()[-12:]),
            )
        return Run(seconds, usage.ru_maxrss * 1024, stdout.read())


def compare(subject: Callable[[], float], baseline: Callable[[], float], rounds: int) -> Comparison:
    """Each function does its work once, and returns how many seconds that took."""
    times: tuple[list[float], list[float]] = ([], [])
    for number in range(rounds):
        turns = list(zip((subject, baseline), times, strict=True))
        # Taking turns to go first cancels a drift in the machine's speed.
        for measure, seconds in reversed(turns) if number % 2 else turns:
            seconds.append(measure())
    return Comparison(min(times[0]), min(times[1]), rounds)
