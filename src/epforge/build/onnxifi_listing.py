"""Finds the ONNXIFI libraries in a folder, and has a child process ask each for its backends."""

import json
import os
import signal
import subprocess
import sys
import tempfile
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from epforge.base.errors import CheckError, UsageError
from epforge.base.files import read_json
from epforge.build.tree import BuildTree
from epforge.runtime.libraries import file_name
from epforge.runtime.sanitizers import child_environment
from epforge.verify.job import short
from epforge.verify.onnxifi.host import TEXTS, Library
from epforge.verify.smoke import read_output

_PATTERN = file_name("*", "onnxifi")
_EXTENSION_FUNCTIONS = ("onnxGetExtensionFunctionAddress", "onnxSetIOAndRunGraph")
_TIMEOUT_SECONDS = 120


@dataclass(frozen=True)
class Listing:
    library: Path
    backends: list[dict[str, Any]] = field(default_factory=list)
    #: Whether it failed to load or to answer.
    failed: bool = False
    #: Why it failed, or has no backend.
    message: str = ""
    emulated: bool = False


def list_libraries(folder: Path) -> list[Listing]:
    """`folder` may also be a build tree."""
    folder = folder.resolve()
    if BuildTree(folder).is_marked():
        folder /= "lib"
    libraries = sorted(folder.glob(_PATTERN))
    if not libraries:
        problem = f"has no {_PATTERN}" if folder.is_dir() else "is not a folder"
        raise UsageError(f"{folder} {problem}.", "`epforge build --onnxifi` makes such libraries.")
    return [_examine(library) for library in libraries]


def _examine(library: Path) -> Listing:
    # In a build tree it runs where its smoke test does, which may be an emulator.
    report = read_json(BuildTree(library.parents[1]).report)
    entries = report.get("providers", {}).values()
    runtimes = [
        e["runtime"] for e in entries if e.get("onnxifi", {}).get("library") == str(library)
    ]
    environment = {**os.environ, "ORT_DISABLE_TELEMETRY": "1"}
    for runtime in runtimes:
        environment |= runtime["environment"] | child_environment(report["sanitize"], library)

    with tempfile.TemporaryDirectory(prefix="epforge-list-") as scratch:
        answer, log = Path(scratch, "answer.json"), Path(scratch, "output.txt")
        command = [sys.executable, "-P", "-m", __name__, str(library), str(answer)]
        with log.open("wb") as file:
            try:
                status = subprocess.call(
                    command,
                    env=environment,
                    stdin=subprocess.DEVNULL,
                    stdout=file,
                    stderr=file,
                    timeout=_TIMEOUT_SECONDS,
                )
            except subprocess.TimeoutExpired:
                return Listing(library, failed=True, message=f"no answer in {_TIMEOUT_SECONDS} s")
        stored = read_json(answer)
        printed = read_output(log).splitlines()[-1:]
    if status < 0:
        return Listing(library, failed=True, message=f"crashed ({signal.strsignal(-status)})")
    if "backends" not in stored:
        problem = stored.get("error", f"exited with status {status}")
        return Listing(library, failed=True, message=short(": ".join([problem, *printed])))
    if not stored["backends"]:
        return Listing(library, message=short(": ".join(["no backend", *printed])))
    emulated = any(runtime["kind"] == "emulated" for runtime in runtimes)
    return Listing(library, stored["backends"], emulated=emulated)


def _ask(path: Path) -> list[dict[str, Any]]:
    library = Library(path)
    backends = []
    for backend_id in library.backend_ids():
        facts: dict[str, Any] = {key: library.text(backend_id, key) for key in TEXTS}
        facts["extensions"] = facts["extensions"].split()
        facts["functions"] = [f for f in _EXTENSION_FUNCTIONS if library.extension(backend_id, f)]
        backends.append(facts)
        library.call("onnxReleaseBackendID", backend_id)
    return backends


def _child(library: str, answer: str) -> None:
    document: dict[str, Any]
    try:
        document = {"backends": _ask(Path(library))}
    except (OSError, AttributeError, CheckError) as error:  # ctypes raises the first two.
        document = {"error": str(error).removeprefix(f"{library}: ")}
    Path(answer).write_text(json.dumps(document), encoding="utf-8")


if __name__ == "__main__":
    _child(*sys.argv[1:])
