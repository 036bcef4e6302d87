"""Our side of a connection to the agent."""

import codecs
import json
import os
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import Any, TypeVar

from epforge.base.errors import CheckError, HostError, UsageError
from epforge.base.files import sha256
from epforge.base.locations import PACKAGE
from epforge.base.programs import describe_ending
from epforge.base.progress import Progress
from epforge.base.text import plural
from epforge.runtime.machine import Machine
from epforge.runtime.ssh import agent, values
from epforge.runtime.ssh.link import NO_ROOM, Link

_Answer = TypeVar("_Answer")

_OLDEST_GLIBC = (2, 28)
#: Other variables name our paths, or our devices.
_PASSED_ON = re.compile(r"EPFORGE_\w+_EMULATOR_\w+")
_ERRORS = {kind.exit_status: kind for kind in (CheckError, UsageError, HostError)}


class RemoteMachine(Machine):
    def __init__(self, link: Link, platform: str, progress: Progress) -> None:
        self.destination = link.destination
        self._link, self._platform, self._progress = link, platform, progress
        #: The folder there that stands for our /.
        self._files = ""

    @property
    def platform(self) -> str:
        return self._platform

    def begin(self) -> bool:
        """False if the agent found its runtime damaged, and has removed it."""
        if (greeting := self._answer()) is None:
            return False
        if tuple(map(int, re.findall(r"\d+", greeting["libc"]))) < _OLDEST_GLIBC:
            raise HostError(
                f"{self.destination} has {greeting['libc']}, and ONNX Runtime needs glibc 2.28.",
                "Use a newer system there, or a container with one.",
            )
        self._files = greeting["files"]
        self._link.start_pings()
        self.send(_own_files())
        return True

    def send(self, files: Iterable[Path]) -> None:
        # What is wrong with any other is for its reader to say, as it would here.
        paths = list({values.name_of(path): path for path in files if path.is_file()}.items())
        offer = [(name, sha256(p), 0o600 | p.stat().st_mode & 0o100) for name, p in paths]
        self._link.stage = "sending files"
        self._write(agent.OFFER, json.dumps(offer).encode())
        if wanted := [paths[number][1] for number in self._answer()]:
            self._upload(wanted)
        if changed := self._answer():
            raise HostError(f"{changed[0]} changed while it was sent.", "Run the command again.")

    def _upload(self, paths: list[Path]) -> None:
        total, done = sum(path.stat().st_size for path in paths), 0
        what = paths[0].name if len(paths) == 1 else plural(len(paths), "file")
        self._link.stage = f"sending {what}"
        with self._progress.step(f"Sending {what} to {self.destination} ({total / 1e6:.1f} MB)"):
            for path in paths:
                self._progress.record(f"Sending {path}")
                with path.open("rb") as file:
                    while chunk := file.read(agent.CHUNK):
                        self._progress.advance(done >> 20, (total >> 20) + 1, "MB")
                        self._write(agent.DATA, chunk)
                        done += len(chunk)
                self._write(agent.DATA, b"")

    def call(
        self,
        function: Callable[..., _Answer],
        *arguments: object,
        fills: Path | None = None,
        verbatim: bool = False,
    ) -> _Answer:
        job = {
            "source": values.name_of(PACKAGE.parent),
            "fills": fills and values.name_of(fills),
            "environment": {k: v for k, v in os.environ.items() if _PASSED_ON.fullmatch(k)},
        }
        task = values.pack((f"{function.__module__}:{function.__name__}", arguments))
        self._link.stage = "running a check"
        self._write(agent.JOB, json.dumps(job).encode())
        self._write(agent.DATA, task)
        outcome = self._follow(fills)
        # However a full disk shows, it must not be taken for a fault of the provider.
        if outcome.pop("disk_is_full") or NO_ROOM.search(json.dumps(outcome)):
            raise self._link.full_disk()
        if "error" in outcome:
            status, message, hint = outcome["error"]
            where = f"On {self.destination}: " if status == HostError.exit_status else ""
            raise _ERRORS[status](where + self._as_here(message), self._as_here(hint))
        answer: _Answer = values.from_json(outcome["answer"], str if verbatim else self._as_here)
        return answer

    def _follow(self, fills: Path | None) -> dict[str, Any]:
        """Show what the job prints, take its files, and return its outcome."""
        outcome: dict[str, Any] = {}
        streams = {kind: _Lines() for kind in (agent.STDOUT, agent.STDERR, agent.EVENTS)}
        while (frame := self._read())[0] != agent.ANSWER:
            kind, content = frame
            if kind == agent.FILE:
                self._download(fills, PurePosixPath(json.loads(content)))
                continue
            for line in streams[kind].add(content):
                if kind == agent.STDOUT:
                    print(self._as_here(line), flush=True)
                elif kind == agent.STDERR:
                    self._progress.say(self._as_here(line))
                elif (event := json.loads(line))[0] == "outcome":
                    outcome = event[1]
                elif event[0] in ("say", "record", "show"):
                    getattr(self._progress, event[0])(self._as_here(event[1]))
        if not outcome:
            raise self._link.problem(f"its Python {describe_ending(json.loads(frame[1]))}")
        return outcome

    def _download(self, folder: Path | None, name: PurePosixPath) -> None:
        if folder is None or name.is_absolute() or ".." in name.parts:
            raise self._link.problem(f"it sent {name}, which was not asked for")
        self._link.stage = "fetching the results"
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        with (folder / name).open("wb") as file:
            while chunk := self._read()[1]:
                file.write(chunk)

    def _as_here(self, text: str) -> str:
        return text.replace(f"{self._files}/", "/")

    def _write(self, kind: bytes, content: bytes) -> None:
        with suppress(BrokenPipeError):
            self._link.write(agent.HEADER.pack(kind, len(content)) + content)
            return
        while True:  # Its last frame may say why it has left.
            self._read()

    def _read(self) -> tuple[bytes, bytes]:
        try:
            kind, content = agent.read_frame(self._link.read)
        except EOFError:
            self._link.fail()
        if kind == agent.FAILURE:
            raise self._link.problem(json.loads(content))
        return kind, content

    def _answer(self) -> Any:
        return json.loads(self._read()[1])


class _Lines:
    """A path that is to be translated may lie across two pieces of a stream."""

    def __init__(self) -> None:
        self._decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
        self._rest = ""

    def add(self, piece: bytes) -> list[str]:
        *lines, self._rest = (self._rest + self._decoder.decode(piece)).split("\n")
        return lines


def _own_files() -> Iterator[Path]:
    for parent, folders, names in os.walk(PACKAGE):
        folders[:] = set(folders) - {"__pycache__", "locks", "source", "templates"}
        yield from (Path(parent, name) for name in names)
