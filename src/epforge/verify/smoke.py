"""Run the smoke models in a child process, so that a crash or a hang becomes a result."""

import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from epforge.base.child import Child
from epforge.base.errors import UsageError
from epforge.base.text import short, suggest
from epforge.models import NAMES
from epforge.runtime.built import environment_for
from epforge.runtime.interpreters import Interpreter
from epforge.runtime.libraries import Kind
from epforge.runtime.worker import with_reasons
from epforge.sdk import Runtime
from epforge.verify.job import Job
from epforge.verify.result import SmokeResult

_RUNNERS = {
    "provider": "epforge.verify.inference:run_job",
    "custom-ops": "epforge.verify.custom_ops:run_job",
    "onnxifi": "epforge.verify.onnxifi.smoke:run_job",
}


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
    child = Child(environment_for(library, runtime, sanitize), timeout)
    child = interpreter.running(child) if interpreter else child
    with tempfile.TemporaryDirectory(prefix="epforge-smoke-") as folder:
        job = Job(
            library=str(library.absolute()),
            provider_name=provider_name,
            models=list(models),
            runs_on=runtime.kind,
            folder=folder,
            module=module,
            directory=str(directory or ""),
        )
        reply = child.call(_RUNNERS[kind], job)

    if log is not None:
        with log.open("a", encoding="utf-8") as file:
            file.write(reply.log)
    result = reply.answers[-1] if reply.answers else SmokeResult("failed", "none")
    if reply.error:
        return replace(result, status="failed", message=short(str(reply.error)))
    if result.status == "compiled only":
        return replace(result, message=result.message or runtime.description)
    if not result.device:
        return replace(result, message=with_reasons(result.message, reply))
    return result


def _check_names(models: Sequence[str]) -> None:
    for name in models or [""]:
        if name not in NAMES:
            raise UsageError(f"Unknown smoke model {name!r}.", suggest(name, NAMES, "smoke models"))
