"""The process on the other machine that calls one function. The agent passes on what it says."""

import json
import os
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TextIO

from epforge.base.child import import_function
from epforge.base.errors import EpforgeError, HostError
from epforge.base.progress import Progress
from epforge.runtime.ssh import values

#: A program that failed has removed its drafts, so a disk that was full has a little room again.
_LEAST_BYTES = 2**20


class _Forwarded(Progress):
    def __init__(self, events: TextIO) -> None:
        super().__init__()
        self._events = events

    def tell(self, kind: str, content: Any) -> None:
        print(json.dumps([kind, content]), file=self._events, flush=True)

    def say(self, line: str) -> None:
        self.tell("say", line)

    def record(self, line: str) -> None:
        self.tell("record", line)

    def show(self, line: str) -> None:
        self.tell("show", line)

    @contextmanager
    def step(self, title: str) -> Iterator[None]:
        self.say(title)
        yield


def serve(files: str, descriptor: str) -> None:
    os.set_inheritable(int(descriptor), False)
    # It stays open until the process ends, which is how the agent learns of that.
    progress = _Forwarded(open(int(descriptor), "w", encoding="utf-8", closefd=False))  # noqa: SIM115
    outcome: dict[str, Any]
    try:
        function, arguments = values.unpack(Path("task").read_bytes(), files, progress)
        outcome = {"answer": values.to_json(import_function(function)(*arguments))}
    except EpforgeError as error:
        outcome = {"error": [error.exit_status, error.message, error.hint]}
    except OSError as error:
        outcome = {"error": [HostError.exit_status, f"{error}.", ""]}
    except Exception as error:
        progress.record(traceback.format_exc())
        message = f"Unexpected {type(error).__name__}: {error}"
        outcome = {"error": [EpforgeError.exit_status, message, "--verbose shows where."]}
    disk = os.statvfs(files)
    # A file system without such a limit gives 0 as the total.
    is_full = bool(disk.f_blocks) and disk.f_bavail * disk.f_frsize < _LEAST_BYTES
    progress.tell("outcome", outcome | {"disk_is_full": is_full})
