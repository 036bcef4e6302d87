"""Serves one connection on the other machine: takes files, runs jobs, and clears up after them.

Its text is sent anew for each connection, so it imports only the standard library. It loads no
vendor's code, and therefore always notices when the connection ends.
"""

import ctypes
import fcntl
import hashlib
import itertools
import json
import os
import select
import shutil
import signal
import struct
import subprocess  # noqa: TID251
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

#: Each frame starts with its kind and the length of the rest.
HEADER = struct.Struct("<cQ")
#: To the agent: a sign of life, a list of files, and a job.
PING, OFFER, JOB = b"P", b"O", b"J"
#: From the agent: its answer, its own failure, a file of a job, and three streams of that job.
ANSWER, FAILURE, FILE, STDOUT, STDERR, EVENTS = b"A", b"X", b"F", b"1", b"2", b"E"
#: Either way: a piece of a file. An empty one ends it.
DATA = b"D"
CHUNK = 2**20
#: After so long without a byte, the network is taken to be down.
SILENCE_SECONDS = 60
#: In the runtime's folder, the name and the size of each of its files.
CONTENTS = "contents.json"

_DAY = 24 * 3600
_UNUSED_SECONDS = 30 * _DAY
_PR_SET_PDEATHSIG, _PR_SET_CHILD_SUBREAPER = 1, 36
_START_JOB = (
    "import sys; sys.path.insert(0, sys.argv[1]); import epforge; del sys.path[0];"
    "from epforge.runtime.ssh.job import serve; serve(*sys.argv[2:])"
)


def read_frame(read: Callable[[int], bytes]) -> tuple[bytes, bytes]:
    """Raises `EOFError` if the stream ends first."""

    def exactly(size: int) -> bytes:
        content = bytearray()
        while len(content) < size:
            if not (piece := read(min(size - len(content), CHUNK))):
                raise EOFError
            content += piece
        return bytes(content)

    kind, size = HEADER.unpack(exactly(HEADER.size))
    return kind, exactly(size)


def write_all(descriptor: int, content: bytes) -> None:
    rest = memoryview(content)
    while rest:
        rest = rest[os.write(descriptor, rest) :]


def _alive() -> None:
    signal.alarm(SILENCE_SECONDS)


def _read(size: int) -> bytes:
    piece = os.read(0, size)
    _alive()
    return piece


def _receive() -> tuple[bytes, bytes]:
    while (frame := read_frame(_read))[0] == PING:
        pass
    return frame


def _send(kind: bytes, content: bytes) -> None:
    write_all(1, HEADER.pack(kind, len(content)) + content)


def _answer(value: object, kind: bytes = ANSWER) -> None:
    _send(kind, json.dumps(value).encode())


def _chunks(path: Path) -> Iterator[bytes]:
    with path.open("rb") as file:
        while chunk := file.read(CHUNK):
            _alive()  # No ping is read while a large file is.
            yield chunk


def _sha256(path: Path) -> str:
    digest = hashlib.sha256()
    for chunk in _chunks(path):
        digest.update(chunk)
    return digest.hexdigest()


def _files_below(folder: Path) -> list[Path]:
    paths = (Path(parent, name) for parent, _, names in os.walk(folder) for name in names)
    return sorted(path for path in paths if path.is_file() and not path.is_symlink())


class _Desk:
    """A folder that serves one connection at a time, so that no run replaces another's library.

    `files` has only what this connection offered, under the paths that it has on the other side.
    Between connections the files wait in `kept`, where a job cannot mistake them for its own.
    """

    def __init__(self, root: Path) -> None:
        for number in itertools.count():
            self.folder = root / f"desk-{number}"
            self.folder.mkdir(exist_ok=True)
            self._lock = (self.folder / "lock").open("a")
            with suppress(BlockingIOError):
                fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            self._lock.close()
        self.files, self.kept, self.scratch = (self.folder / n for n in ("files", "kept", "tmp"))
        self.kept.mkdir(exist_ok=True)
        self.clear()
        self.files.mkdir()
        self.scratch.mkdir()
        for path in self.kept.iterdir():
            if time.time() - path.stat().st_ctime > _UNUSED_SECONDS:
                path.unlink()

    def clear(self) -> None:
        shutil.rmtree(self.scratch, ignore_errors=True)
        for path in _files_below(self.files):
            with suppress(OSError):  # On a full disk, the file is sent again next time.
                path.replace(self._kept_as(path))
        shutil.rmtree(self.files, ignore_errors=True)

    def _kept_as(self, path: Path) -> Path:
        return self.kept / hashlib.sha256(bytes(path.relative_to(self.files))).hexdigest()[:32]

    def place(self, name: str) -> Path:
        return self.files / name.lstrip("/")

    def take(self, offered: list[tuple[str, str, int]]) -> None:
        """Each file is offered by its name, its hash and its mode."""
        wanted = [n for n, (name, digest, _) in enumerate(offered) if not self._has(name, digest)]
        _answer(wanted)
        changed = []
        for name, digest, _ in (offered[n] for n in wanted):
            with (draft := self.scratch / "draft").open("wb") as file:
                while chunk := _receive()[1]:
                    file.write(chunk)
            changed += [name] * (_sha256(draft) != digest)
            draft.replace(self.place(name))
        for name, _, mode in offered:
            self.place(name).chmod(mode)
        _answer(changed)

    def _has(self, name: str, digest: str) -> bool:
        path = self.place(name)
        path.parent.mkdir(parents=True, exist_ok=True)
        with suppress(FileNotFoundError):
            self._kept_as(path).replace(path)
        if path.exists() and _sha256(path) == digest:
            return True
        path.unlink(missing_ok=True)  # Its successor may need the room.
        return False

    def run(self, job: dict[str, Any], task: bytes) -> None:
        (self.scratch / "task").write_bytes(task)
        filled = job["fills"] and self.place(job["fills"])
        if filled:
            filled.mkdir(parents=True, exist_ok=True)
        try:
            status = self._supervise(job)
            for path in _files_below(filled) if filled else ():
                _answer(str(path.relative_to(filled)), FILE)
                for chunk in itertools.chain(_chunks(path), [b""]):
                    _send(DATA, chunk)
        finally:
            _end_descendants()
            if filled:
                shutil.rmtree(filled, ignore_errors=True)
        _answer(status)

    def _supervise(self, job: dict[str, Any]) -> int:
        # The host's own Python may have set these, for packages that are not ours.
        environment = {k: v for k, v in os.environ.items() if not k.startswith("PYTHON")}
        environment |= job["environment"] | {
            "EPFORGE_CACHE_DIR": str(self.folder / "cache"),
            "ORT_DISABLE_TELEMETRY": "1",
            "PYTHONNOUSERSITE": "1",
            "PYTHONPYCACHEPREFIX": str(self.folder / "bytecode"),
            "PYTHONUTF8": "1",
            "TMPDIR": str(self.scratch),
        }
        pipes = {kind: os.pipe() for kind in (STDOUT, STDERR, EVENTS)}
        events, source = pipes[EVENTS][1], self.place(job["source"])
        process = subprocess.Popen(
            [sys.executable, "-P", "-c", _START_JOB, source, self.files, str(events)],
            cwd=self.scratch,
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=pipes[STDOUT][1],
            stderr=pipes[STDERR][1],
            pass_fds=[events],
            preexec_fn=lambda: _prctl(_PR_SET_PDEATHSIG, signal.SIGKILL),
        )
        streams = {reader: kind for kind, (reader, _) in pipes.items()}
        for _, writer in pipes.values():
            os.close(writer)
        while EVENTS in streams.values():  # Only the job itself has that one.
            _pass_on(streams, [0, *streams])
        status = process.wait()
        _end_descendants()
        while streams and select.select(list(streams), [], [], 1)[0]:
            _pass_on(streams, list(streams))
        return status


def _pass_on(streams: dict[int, bytes], watched: list[int]) -> None:
    for descriptor in select.select(watched, [], [])[0]:
        if descriptor == 0:
            read_frame(_read)
        elif content := os.read(descriptor, CHUNK):
            _send(streams[descriptor], content)
        else:
            del streams[descriptor]
            os.close(descriptor)


def _prctl(option: int, value: int) -> None:
    ctypes.CDLL(None).prctl(option, value, 0, 0, 0)


def _children() -> Iterator[int]:
    for entry in Path("/proc").glob("[0-9]*"):
        with suppress(OSError, IndexError):
            if int((entry / "stat").read_bytes().rpartition(b")")[2].split()[1]) == os.getpid():
                yield int(entry.name)


def _end_descendants() -> None:
    """Their orphans become our children, also those that made themselves daemons."""
    deadline = time.monotonic() + 5  # One that is stuck in a driver cannot be killed.
    with suppress(ChildProcessError):
        while time.monotonic() < deadline:
            if os.waitpid(-1, os.WNOHANG)[0] == 0:
                for child in _children():
                    os.kill(child, signal.SIGKILL)
                time.sleep(0.01)


def _is_whole(runtime: Path) -> bool:
    """A cache cleaner may have taken some of its files."""
    try:
        sizes = json.loads((runtime / CONTENTS).read_bytes())
        return all(os.lstat(f"{runtime}/{name}").st_size == size for name, size in sizes.items())
    except (OSError, ValueError):
        return False


def _remove_unused(runtime: Path) -> None:
    runtime.touch()
    for pattern, age in (("runtime-*", _UNUSED_SECONDS), ("draft-*", _DAY)):
        for folder in runtime.parent.glob(pattern):
            with suppress(OSError):
                if time.time() - folder.stat().st_mtime > age:
                    shutil.rmtree(folder)


def _leave(*_: object) -> None:
    raise EOFError


def main(runtime: Path) -> None:
    endings = (signal.SIGALRM, signal.SIGHUP, signal.SIGINT, signal.SIGTERM)
    for number in endings:
        signal.signal(number, _leave)
    _alive()
    _prctl(_PR_SET_CHILD_SUBREAPER, 1)
    desk = None
    try:
        if not _is_whole(runtime):
            shutil.rmtree(runtime)
            _answer(None)
            return
        _remove_unused(runtime)
        desk = _Desk(runtime.parent)
        _answer({"files": str(desk.files), "libc": os.confstr("CS_GNU_LIBC_VERSION")})
        while True:
            kind, content = _receive()
            if kind == OFFER:
                desk.take(json.loads(content))
            else:
                desk.run(json.loads(content), _receive()[1])
    except (EOFError, BrokenPipeError, ConnectionResetError):
        pass
    except OSError as error:
        with suppress(OSError):
            _answer(str(error), FAILURE)
    finally:
        for number in endings:
            signal.signal(number, signal.SIG_IGN)
        _end_descendants()
        if desk:
            desk.clear()


if __name__ == "__main__":
    main(Path(sys.argv[1]).absolute())
