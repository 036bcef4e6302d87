"""Running a program that may be missing, broken or stuck."""

import os
import subprocess
from collections.abc import Sequence
from pathlib import Path

TIMEOUT_SECONDS = 60


class ProgramError(Exception):
    """Says in one line why a program gave no answer."""


def output_of(command: Sequence[str | Path]) -> str:
    try:
        result = subprocess.run(
            command,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            env={**os.environ, "ORT_DISABLE_TELEMETRY": "1"},
            timeout=TIMEOUT_SECONDS,
            check=False,
        )
    except OSError as error:
        raise ProgramError(error.strerror) from error
    except subprocess.TimeoutExpired as error:
        raise ProgramError(f"no answer within {TIMEOUT_SECONDS} s") from error
    if result.returncode == 0:
        return result.stdout
    lines = result.stderr.strip().splitlines() or [f"exit status {result.returncode}"]
    # A compiler's first error is the cause; a traceback ends with it.
    causes = (line for line in lines if "error: " in line or "cannot find" in line)
    raise ProgramError(next(causes, lines[-1]).strip()[:300])
