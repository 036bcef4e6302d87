"""Asking the runtime for devices, in a child process because a bad driver can crash or hang it."""

import json
import signal
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from epforge.sdk import HostError

from .driver import DRIVER_LIBRARY, missing_driver
from .host import Host

_REMEDY = (
    "Check that `npu-smi info` shows a healthy device that no other container holds, and that the "
    "driver's version suits the toolkit's. CANN's logs are in ~/ascend/log."
)


@dataclass(frozen=True)
class Devices:
    count: int
    #: Empty if the runtime does not tell.
    chip: str

    def __str__(self) -> str:
        return f"{self.count} x {self.chip or 'an unnamed Ascend chip'}"


def query_devices(library: Path, environment: Mapping[str, str], host: Host) -> Devices:
    """At least one device, or a `HostError` that says why there is none."""
    with tempfile.TemporaryDirectory() as folder:
        answer_file = Path(folder, "answer.json")
        script = Path(__file__).with_name("query_child.py")
        child = subprocess.Popen(
            [sys.executable, "-I", script, library, answer_file],
            env={**host.environment, **environment},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )
        status = _wait(child, host.query_timeout)
        if status != 0 or not answer_file.exists():
            cause = signal.strsignal(-status) if status < 0 else f"exit status {status}"
            raise HostError(f"CANN's runtime crashed while listing devices ({cause}).", _REMEDY)
        answer = json.loads(answer_file.read_text(encoding="utf-8"))

    if error := answer.get("error"):
        if f"{DRIVER_LIBRARY}: cannot open shared object file: No such file" in error:
            raise missing_driver(host)
        raise HostError(f"CANN's runtime could not list devices: {error}", _remedy(host))
    if answer["count"] == 0:
        raise HostError("CANN's runtime counts 0 devices.", _remedy(host))
    return Devices(answer["count"], answer["chip"])


def _wait(child: "subprocess.Popen[bytes]", timeout: float) -> int:
    try:
        return child.wait(timeout)
    except subprocess.TimeoutExpired:
        raise HostError(
            f"CANN's runtime did not list its devices within {timeout:g} s.", _REMEDY
        ) from None
    finally:
        child.kill()
        with suppress(subprocess.TimeoutExpired):  # A process stuck in the driver cannot be killed.
            child.wait(1)


def _remedy(host: Host) -> str:
    visible = host.environment.get("ASCEND_RT_VISIBLE_DEVICES")
    if visible is None:
        return _REMEDY
    return f"ASCEND_RT_VISIBLE_DEVICES is {visible!r}: correct or unset it. {_REMEDY}"
