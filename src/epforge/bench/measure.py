"""Times commands, and compares two of them fairly."""

import os
import shlex
import tempfile
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from epforge.base.errors import CheckError, HostError, UsageError
from epforge.base.programs import Command, started, text_of


@dataclass(frozen=True)
class Run:
    seconds: float
    #: Of the largest process among the command and all that it started.
    peak_bytes: int
    stdout: str


@dataclass(frozen=True)
class Comparison:
    """Minima, because other work on the machine can only add time."""

    seconds: float
    baseline_seconds: float
    rounds: int

    @property
    def ratio(self) -> float:
        return self.seconds / self.baseline_seconds


def timed(command: Command, environment: Mapping[str, str]) -> Run:
    with tempfile.TemporaryFile() as stdout, tempfile.TemporaryFile() as stderr:
        start = time.perf_counter()
        with started(command, environment, stdout=stdout, stderr=stderr) as process:
            _, status, usage = os.wait4(process.pid, 0)
            seconds = time.perf_counter() - start
        if status := os.waitstatus_to_exitcode(status):
            said = (text_of(stderr) or text_of(stdout)).strip()
            kind = {2: UsageError, 3: HostError}.get(status, CheckError)
            raise kind(
                f"Nothing was measured, because `{shlex.join(map(str, command))}` failed:",
                "\n".join(said.splitlines()[-12:]),
            )
        return Run(seconds, usage.ru_maxrss * 1024, text_of(stdout))


def compare(subject: Callable[[], float], baseline: Callable[[], float], rounds: int) -> Comparison:
    """Each function does its work once, and returns how many seconds that took."""
    times: tuple[list[float], list[float]] = ([], [])
    for number in range(rounds):
        turns = list(zip((subject, baseline), times, strict=True))
        # Taking turns to go first cancels a drift in the machine's speed.
        for measure, seconds in reversed(turns) if number % 2 else turns:
            seconds.append(measure())
    return Comparison(min(times[0]), min(times[1]), rounds)
