"""SHA256SUMS, in the form that `sha256sum --check` reads."""

import re
from collections.abc import Iterable
from pathlib import Path

from epforge.base.files import MAX_TEXT_BYTES, sha256

FILE_NAME = "SHA256SUMS"

_LINE = re.compile(r"([0-9a-fA-F]{64})\s+\*?(.+)")


def write(folder: Path, files: Iterable[Path]) -> None:
    lines = [f"{sha256(path)}  {path.relative_to(folder).as_posix()}\n" for path in files]
    (folder / FILE_NAME).write_text("".join(lines), encoding="utf-8")


def find_problem(
    folder: Path, must_be_listed: Iterable[Path], *, may_lack_files: bool = False
) -> str | None:
    """The first way in which `folder` differs from its list, naming the file."""
    listing = folder / FILE_NAME
    if not listing.is_file():
        return f"{listing} is missing"
    if listing.stat().st_size > MAX_TEXT_BYTES:
        return f"{listing} is larger than {MAX_TEXT_BYTES >> 20} MiB"
    text = listing.read_text(encoding="utf-8-sig", errors="replace")
    digests = {}
    for number, line in enumerate(map(str.strip, text.splitlines()), 1):
        if match := _LINE.fullmatch(line):
            digests[folder / match[2]] = match[1].lower()
        elif line:
            return f"line {number} of {listing} is not a SHA-256 and a file's name"
    for path in must_be_listed:
        if path not in digests:
            return f"{path} is not listed in {FILE_NAME}"
    for path, digest in digests.items():
        if may_lack_files and not path.exists():
            continue
        if not path.is_file():
            return f"{path} is missing"
        if sha256(path) != digest:
            return f"{path} has been altered or cut short"
    return None
