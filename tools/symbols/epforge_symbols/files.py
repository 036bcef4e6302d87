"""Reads the text files that people edit, and writes generated ones safely."""

import io
import os
import shutil
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from .errors import SymbolsError

_MAX_MEBIBYTES = 16


class Line(NamedTuple):
    """What a line says, without its comment and surrounding space."""

    path: Path
    number: int
    text: str

    @property
    def place(self) -> str:
        return f"{self.path}:{self.number}"


def read_start(path: Path, size: int) -> bytes:
    """At most `size` bytes, because a device or a pipe may have no end."""
    is_pipe = path.is_fifo()
    try:
        with open(path, "rb", opener=_open_pipe if is_pipe else None) as file:
            content = file.read(size)
    except OSError as error:
        raise SymbolsError(f"cannot read {path}: {error.strerror}", "Check the path.") from error
    if is_pipe and not content:
        raise SymbolsError(f"nothing writes to the pipe {path}", "Start its writer first.")
    return content


def _open_pipe(path: str, flags: int) -> int:
    """Opening would otherwise wait for a writer that may never come."""
    descriptor = os.open(path, flags | os.O_NONBLOCK)
    os.set_blocking(descriptor, True)
    return descriptor


def read_text(path: Path) -> str:
    try:
        content = read_start(path, _MAX_MEBIBYTES * 2**20 + 1)
        if len(content) > _MAX_MEBIBYTES * 2**20:
            raise SymbolsError(
                f"{path} is larger than the limit of {_MAX_MEBIBYTES} MiB", "Is it the right file?"
            )
        return io.TextIOWrapper(io.BytesIO(content), encoding="utf-8-sig").read()
    except UnicodeDecodeError as error:
        raise SymbolsError(f"{path} is not UTF-8 text", "Save it as UTF-8.") from error


def content_lines(path: Path, text: str, comment: str = "#") -> Iterator[Line]:
    """Yields the lines of `text`, which came from `path`, that hold more than a comment."""
    for number, raw in enumerate(text.split("\n"), start=1):
        if content := raw.partition(comment)[0].strip():
            yield Line(path, number, content)


def quote(text: str) -> str:
    """Shows a user's text in a message, shortened, with invisible characters spelt out."""
    return repr(text if len(text) <= 80 else text[:77] + "...")


def write_changed(outputs: Mapping[Path, str]) -> None:
    """Replaces, in order, the files whose content differs, once all are safely on disk."""
    drafts: dict[Path, Path] = {}
    try:
        for path, text in outputs.items():
            # The escapes are bytes of a header's file name that are not UTF-8.
            content = text.encode("utf-8", "surrogateescape")
            if _holds(path, content):
                continue
            target = path.resolve()
            target.parent.mkdir(parents=True, exist_ok=True)
            draft = drafts[path] = target.with_name(f".{target.name}.{os.getpid()}.tmp")
            draft.write_bytes(content)
            if target.exists():
                shutil.copymode(target, draft)
        for path, draft in drafts.items():
            draft.replace(path.resolve())
    except OSError as error:
        raise SymbolsError(
            f"cannot write {path}: {error.strerror}",
            "Check that its folder is writable and that the disk has room.",
        ) from error
    finally:
        for draft in drafts.values():
            if os.path.lexists(draft):
                draft.unlink()


def _holds(path: Path, content: bytes) -> bool:
    if not path.exists():
        return False
    # Renaming over a device or a pipe would destroy it.
    if not path.is_file():
        raise SymbolsError(f"cannot write {path}: it is not a regular file", "Name a file.")
    return path.read_bytes() == content
