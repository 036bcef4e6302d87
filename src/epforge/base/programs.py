"""The one way to run a program, which may be missing, broken or stuck."""

import os
import signal
import subprocess  # noqa: TID251
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

Command = Sequence[str | Path]
#: As `stdout` or `stderr` of `started`: to be read from the process, and joined to `stdout`.
PIPE, STDOUT = subprocess.PIPE, subprocess.STDOUT
#: For a program that is only asked a question.
TIMEOUT_SECONDS = 60.0

_STOP_PATIENCE_SECONDS = 5


class ProgramError(Exception):
    """Says in one line why a program gave no answer."""


@dataclass(frozen=True)
class Finished:
    #: Negative for a signal, and None if it ran out of time.
    status: int | None
    stdout: str
    stderr: str

    @property
    def complaint(self) -> str:
        """The line that best says why it failed."""
        lines = self.stderr.strip().splitlines() or [describe_ending(self.status)]
        # A tool's first error is the cause, and a traceback ends with it.
        causes = (
            line
            for line in lines
            if "error: " in line or "cannot find" in line or line.startswith(("E: ", "fatal: "))
        )
        return next(causes, lines[-1]).strip()[:300]


@contextmanager
def started(
    command: Command,
    environment: Mapping[str, str] = os.environ,
    *,
    stdin: int = subprocess.DEVNULL,
    stdout: IO[Any] | int | None = None,
    stderr: IO[Any] | int | None = None,
    inherited: Sequence[int] = (),
) -> Iterator[subprocess.Popen[bytes]]:
    """The program is stopped if it outlasts the block."""
    process = subprocess.Popen(
        command,
        env={**environment, "ORT_DISABLE_TELEMETRY": "1"},
        stdin=stdin,
        stdout=stdout,
        stderr=stderr,
        pass_fds=inherited,
    )
    try:
        yield process
    finally:
        # Ninja passes this on to its compilers. It does nothing to a process that has ended.
        process.terminate()
        try:
            process.communicate(timeout=_STOP_PATIENCE_SECONDS)
        except subprocess.TimeoutExpired:
            process.kill()
            wait(process, 1)  # One that is stuck in a driver cannot be killed.


def wait(process: subprocess.Popen[bytes], timeout: float | None) -> int | None:
    """Its exit status, or None if it ran out of time and was killed."""
    with suppress(subprocess.TimeoutExpired):
        return process.wait(timeout)
    process.kill()
    return None


def run(
    command: Command, environment: Mapping[str, str] = os.environ, timeout: float | None = None
) -> Finished:
    # Pipes could be held open by a daemon that it starts.
    with tempfile.TemporaryFile() as stdout, tempfile.TemporaryFile() as stderr:
        with started(command, environment, stdout=stdout, stderr=stderr) as process:
            status = wait(process, timeout)
        return Finished(status, text_of(stdout), text_of(stderr))


def output_of(command: Command, environment: Mapping[str, str] = os.environ) -> str:
    """What a program answers to a quick question. Raises `ProgramError`."""
    try:
        finished = run(command, environment, TIMEOUT_SECONDS)
    except OSError as error:
        raise ProgramError(error.strerror) from error
    if finished.status is None:
        raise ProgramError(f"no answer within {TIMEOUT_SECONDS:g} s")
    if finished.status != 0:
        raise ProgramError(finished.complaint)
    return finished.stdout


def text_of(output: IO[bytes]) -> str:
    output.seek(0)
    return output.read().decode(errors="replace")


def describe_ending(status: int | None) -> str:
    if status is None:
        return "timed out"
    return (
        f"crashed ({signal.strsignal(-status)})" if status < 0 else f"exited with status {status}"
    )
