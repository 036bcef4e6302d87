"""Reads, hashes and locks files."""

import hashlib
import json
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from epforge.base.errors import UsageError

#: The largest text file that a user may give.
MAX_TEXT_BYTES = 16 * 2**20


def read_limited(path: Path) -> bytes:
    """A file that a user names, which may be a device or a pipe without an end."""
    # Opening a pipe would otherwise wait for a writer that may never come.
    with open(path, "rb", opener=lambda name, flags: os.open(name, flags | os.O_NONBLOCK)) as file:
        os.set_blocking(file.fileno(), True)
        content = file.read(MAX_TEXT_BYTES + 1)
    if len(content) > MAX_TEXT_BYTES:
        raise UsageError(
            f"{path} has more than {MAX_TEXT_BYTES >> 20} MiB.", "Is it the right file?"
        )
    if not content and path.is_fifo():
        raise UsageError(f"Nothing writes to the pipe {path}.", "Start its writer first.")
    return content


def read_json(path: Path) -> dict[str, Any]:
    """What `write_json` stored, which is empty if the file is missing or damaged."""
    try:
        document = json.loads(path.read_bytes())
    except (FileNotFoundError, ValueError):
        return {}
    return document if isinstance(document, dict) else {}


def sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def fingerprint(*values: object, files: Iterable[Path] = ()) -> str:
    """A text that changes with `values`, and whenever one of `files` is written or replaced."""
    described = json.dumps([values, [_stamp(path) for path in files]], default=str, sort_keys=True)
    return hashlib.sha256(described.encode()).hexdigest()


def _stamp(path: Path) -> tuple[object, ...]:
    try:
        status = path.stat()
    except OSError:
        return (path,)
    # Installers restore the time of modification, but cannot restore the time of change.
    return (path, status.st_size, status.st_mtime_ns, status.st_ctime_ns)


def try_lock(descriptor: int) -> bool:
    import fcntl  # A child under Wine imports this module, and Windows has no fcntl.

    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


@contextmanager
def locked(path: Path, on_wait: Callable[[], None]) -> Iterator[bool]:
    """Hold the lock on the file `path`, which the kernel frees however this process ends.

    Yields False if the previous holder removed the file, so that the lock guards nothing.
    """
    import fcntl

    descriptor = os.open(path, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o666)
    try:
        if not try_lock(descriptor):
            on_wait()
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield path.exists() and os.path.samestat(path.stat(), os.fstat(descriptor))
    finally:
        os.close(descriptor)
