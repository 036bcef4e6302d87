"""The one way to replace a file or a folder: whole or not at all, and by one process at a time."""

import json
import os
import shutil
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from epforge.base.files import locked


@contextmanager
def replacing(path: Path, on_wait: Callable[[], None] = lambda: None) -> Iterator[Path]:
    """Yield the place for a draft, which is a file or a folder. Beside it is room to work in.

    If the block ends well and has made the draft, that takes the place of `path`.
    """
    # The same for every run, so that each clears up after one that was killed. A name may be
    # too long to add to.
    stem = f".{path.name[:40]}.epforge-{zlib.crc32(os.fsencode(path.name)):08x}"
    work = path.with_name(stem)
    draft, former = work / "draft", work / "former"

    def clear_up() -> None:
        if former.exists() and not path.exists():  # Stopped between the two renames.
            former.rename(path)
        shutil.rmtree(work, ignore_errors=True)

    path.parent.mkdir(parents=True, exist_ok=True)
    with _sole_writer(path.with_name(f"{stem}.lock"), on_wait):
        try:
            clear_up()
            work.mkdir(exist_ok=True)  # What a killed run started may have written there again.
            yield draft
            if draft.is_dir() and path.exists():
                path.rename(former)
            if draft.exists():
                draft.replace(path)
        finally:
            clear_up()


@contextmanager
def _sole_writer(lock: Path, on_wait: Callable[[], None]) -> Iterator[None]:
    while True:
        with locked(lock, on_wait) as still_there:
            if still_there:
                try:
                    yield
                finally:
                    lock.unlink()
                return


def write_text(path: Path, text: str) -> None:
    with replacing(path) as draft:
        draft.write_text(text, encoding="utf-8")


def write_json(path: Path, document: Mapping[str, Any]) -> None:
    write_text(path, json.dumps(document, indent=2, default=str) + "\n")


def write_if_changed(path: Path, text: str) -> None:
    """A new date would make the build redo whatever depends on the file."""
    if not path.exists() or path.read_bytes() != text.encode():
        write_text(path, text)
