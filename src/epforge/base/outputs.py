"""Files that a user asks for. A failure leaves the earlier ones as they were.

epforge replaces or deletes only a file that it wrote, or one that the user named and that is no
input of the command.
"""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from epforge.base.errors import UsageError
from epforge.base.files import read_json, sha256
from epforge.base.replacement import replacing, write_json, write_text


def first_input(paths: Iterable[Path], inputs: Iterable[Path]) -> Path | None:
    """The first of `paths` that is one of `inputs`, by any link or spelling.

    `inputs` may be slow to list, so it is read only if one of `paths` exists.
    """
    present = {identity: path for path in paths if (identity := _identity(path))}
    found = (present.get(identity) for identity in map(_identity, inputs) if identity)
    return next(filter(None, found), None) if present else None


def _identity(path: Path) -> tuple[int, int] | None:
    try:
        # Unlike the system, and like `write_file`, this gets through "absent/..".
        status = Path(os.path.realpath(path)).stat()
    except (OSError, ValueError):
        return None
    return status.st_dev, status.st_ino


def check_not_inputs(paths: Iterable[Path], flag: str, inputs: Iterable[Path]) -> None:
    if path := first_input(paths, inputs):
        raise UsageError(f"{flag} would overwrite the input {path}.", "Give it another path.")


def check_file(path: Path | None, flag: str, inputs: Iterable[Path]) -> None:
    """Refuse, before any work is done, what `write_file` could not or should not replace."""
    if path is None:
        return
    if path.is_dir():
        raise UsageError(f"{flag} names the folder {path}.", "Give it the path of a file.")
    check_not_inputs([path], flag, inputs)
    check_folder(path.parent, flag)


def check_folder(folder: Path | None, flag: str) -> None:
    if folder is None:
        return
    nearest = next(each for each in (folder, *folder.absolute().parents) if each.exists())
    if not nearest.is_dir():
        raise UsageError(f"{flag} needs the folder {folder}, but {nearest} is a file.")


def write_file(path: Path, text: str) -> None:
    if path.exists() and not path.is_file():  # A pipe, or /dev/stdout.
        path.write_text(text, encoding="utf-8")
    else:
        write_text(path.resolve(), text)


@dataclass(frozen=True)
class Results:
    """The files of one result, such as a dump, in a folder that may have other files too."""

    folder: Path
    kind: str

    @classmethod
    def with_receipt(cls, path: Path) -> "Results | None":
        match = re.fullmatch(r"\.epforge-(\w+)\.json", path.name)
        return cls(path.parent, match[1]) if match else None

    @property
    def receipt(self) -> Path:
        """It has the hash of each file that was written."""
        return self.folder / f".epforge-{self.kind}.json"

    def earlier(self) -> list[Path]:
        """The files that the last run wrote, and that nobody has changed since."""
        return [self.folder / name for name in self._earlier_digests()]

    def _earlier_digests(self) -> dict[str, str]:
        written = read_json(self.receipt)
        # From the folder's side, so that no name in a receipt can lead out of it.
        listed = (path for path in self.folder.glob("*") if path.name in written)
        digests = {p.name: sha256(p) for p in listed if p.is_file() and not p.is_symlink()}
        return {name: digest for name, digest in digests.items() if digest in str(written[name])}

    @contextmanager
    def publishing(self) -> Iterator[Path]:
        """Yield an empty draft. If the block ends well, its files displace the `earlier` ones."""
        # The folder has other files too, so it is the draft's files that move, one by one.
        with replacing(self.folder / self.kind) as unused:
            (draft := unused.with_name("files")).mkdir()
            yield draft
            new = {path.name: sha256(path) for path in sorted(draft.iterdir())}
            if not new:
                return
            earlier = self._earlier_digests()
            for name in new:
                if name not in earlier and os.path.lexists(self.folder / name):
                    raise UsageError(
                        f"The {self.kind} would overwrite {self.folder / name}, which epforge did "
                        "not write or which has been changed since.",
                        "Move that file away, or choose another folder.",
                    )
            # After a kill from here on, the next run knows the files of both runs.
            both = {name: f"{earlier.get(name, '')} {new.get(name, '')}" for name in earlier | new}
            write_json(self.receipt, both)
            for name in earlier:
                (self.folder / name).unlink()
            for name in new:
                (draft / name).replace(self.folder / name)
            write_json(self.receipt, new)
