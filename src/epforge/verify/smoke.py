"""Run the smoke models in a child process, so that a crash or a hang becomes a result."""

import difflib
import json
import os
import re
import signal
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import epforge
from epforge.base.errors import UsageError
from epforge.base.locations import python_path
from epforge.models import NAMES
from epforge.runtime.libraries import Kind
from epforge.sdk import Runtime
from epforge.verify.job import LOADING, STAGE_PREFIX, Interpreter, Job, short
from epforge.verify.result import SmokeResult

_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
_ORT_COMPLAINT = re.compile(r"\[[WEF]:onnxruntime:.*?:\d+ .*?\] (.+)")
_SANITIZER_SUMMARY = re.compile(r"^SUMMARY: (.+)", re.MULTILINE)


def run_smoke(
    *,
    library: Path,
    provider_name: str,
    models: Sequence[str],
    runtime: Runtime,
    sanitize: str = "",
    timeout: float = 300,
    log: Path | None = None,
    interpreter: Interpreter | None = None,
    module: str = "",
    kind: Kind = "provider",
    directory: Path | None = None,
) -> SmokeResult:
    """Run `models` on the provider and on the CPU. The child's output is appended to `log`."""
    if kind != "custom-ops":  # Those have cases of their own, in `directory`.
        _check_names(models)
    environment = environment_for(library, runtime, sanitize)
    with tempfile.TemporaryDirectory(prefix="epforge-smoke-") as folder:
        job = Job(
            library=str(library.absolute()),
            provider_name=provider_name,
            models=list(models),
            runs_on=runtime.kind,
            folder=folder,
            parent=os.getpid(),
            module=module,
            kind=kind,
            directory=str(directory or ""),
        )
        python = [sys.executable]
        if interpreter:
            # Through a link, because an installed epforge lies among this host's packages.
            Path(folder, "epforge").symlink_to(Path(epforge.__file__).parent)
            environment["PYTHONPATH"] = os.pathsep.join([*map(str, interpreter.packages), folder])
            environment.pop("PYTHONHOME", None)
            environment |= interpreter.environment
            python = [*interpreter.command, "-S"]
        command = [*python, "-P", "-m", "epforge.verify.child", json.dumps(vars(job))]
        status, output = run_child(command, Path(folder), environment, timeout)
        result, finished = job.read_result(), job.finished()

    if log is not None:
        log.parent.mkdir(parents=True, exist_ok=True)
        with log.open("a", encoding="utf-8") as file:
            file.write(output)

    if status != 0 or not finished:
        return replace(result, status="failed", message=describe_end(status, output, timeout))
    if result.status == "compiled only":
        return replace(result, message=result.message or runtime.description)
    if not result.device:
        return replace(result, message=with_reasons(result.message, output))
    return result


def environment_for(library: Path, runtime: Runtime, sanitize: str) -> dict[str, str]:
    environment = {
        **os.environ,
        **runtime.environment,
        "ORT_DISABLE_TELEMETRY": "1",
        "PYTHONPATH": python_path(),
    }
    if sanitize:
        from epforge.runtime.sanitizers import child_environment

        environment |= child_environment(sanitize, library)
    return environment


def with_reasons(message: str, output: str) -> str:
    """Add what the library logged while it was loaded."""
    reasons = _ORT_COMPLAINT.findall(output.rpartition(STAGE_PREFIX + LOADING)[2])
    return short(": ".join([message, *reasons]))


def _check_names(models: Sequence[str]) -> None:
    known = f"The smoke models are {', '.join(NAMES)}."
    if not models:
        raise UsageError("No smoke model was named.", known)
    for name in models:
        if name not in NAMES:
            nearest = difflib.get_close_matches(name, NAMES, n=1)
            hint = f"Did you mean {nearest[0]}? {known}" if nearest else known
            raise UsageError(f"Unknown smoke model {name!r}.", hint)


def run_child(
    command: list[str], folder: Path, environment: dict[str, str], timeout: float | None
) -> tuple[int | None, str]:
    """Return the child's exit status, or None if it ran out of time, and its output."""
    # A pipe could be held open by a daemon that the vendor's library starts.
    output = folder / "output.txt"
    with output.open("wb") as file:
        try:
            status = subprocess.run(
                command,
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=file,
                stderr=subprocess.STDOUT,
                timeout=timeout,
            ).returncode
        except subprocess.TimeoutExpired:
            status = None
    return status, read_output(output)


def read_output(path: Path) -> str:
    return _COLOUR.sub("", path.read_text(encoding="utf-8", errors="replace"))


def _last_stage(output: str) -> tuple[str, str]:
    """What the child was last doing, and what it printed meanwhile."""
    _, found, rest = output.rpartition(STAGE_PREFIX)
    if not found:
        return "while starting", output
    stage, _, printed = rest.partition("\n")
    return f"while {stage}", printed


def describe_end(status: int | None, output: str, timeout: float | None) -> str:
    stage, last_words = _last_stage(output)
    if status is None:
        return f"timed out after {timeout:g} s {stage}"
    if status < 0:
        ending = f"crashed ({signal.strsignal(-status)}) {stage}"
    else:
        ending = f"exited with status {status} {stage}"
    detail = _SANITIZER_SUMMARY.findall(last_words)[:1] or last_words.strip().splitlines()[-1:]
    return short(": ".join([ending, *detail]))
