"""A build tree: its layout, its lock, and the marker that shows that epforge made it."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from epforge.base.errors import UsageError
from epforge.base.files import locked
from epforge.base.progress import Progress
from epforge.base.targets import is_windows
from epforge.runtime.libraries import Kind, cmake_target, file_name

CONFIGS = ("Release", "RelWithDebInfo", "Debug", "MinSizeRel")
DEFAULT_PARENT = Path("build")

#: The first file to be made and the last to be removed. It is also the tree's lock.
MARKER = ".epforge-tree"


def default_folder(target: str, config: str, sanitize: str) -> Path:
    parts = [target, config.lower(), *sanitize.split(",")]
    return DEFAULT_PARENT / "-".join(filter(None, parts))


@dataclass(frozen=True)
class BuildTree:
    root: Path

    @classmethod
    def at(cls, folder: Path) -> Self:
        # One spelling for CMake, whichever link leads here.
        return cls(folder.resolve())

    @property
    def report(self) -> Path:
        return self.root / "report.json"

    @property
    def kept(self) -> Path:
        """What --ops-config keeps, as C++."""
        return self.root / "kept.inc"

    def library(self, provider: str, kind: Kind = "provider", target: str = "") -> Path:
        return self.root / "lib" / file_name(provider, kind, target)

    def export_list(self, provider: str, kind: Kind = "provider", target: str = "") -> Path:
        suffix = ".def" if is_windows(target) else ".lds"
        return self.root / "exports" / f"{cmake_target(provider, kind)}{suffix}"

    def objects(self, provider: str) -> Path:
        return self.root / "providers" / provider

    def state(self, name: str) -> Path:
        """A private file, which any version of epforge may find missing."""
        return self.root / ".epforge" / name

    def is_marked(self) -> bool:
        marker = self.root / MARKER
        return marker.is_file() and not marker.is_symlink()

    def check_usable(self) -> None:
        """Refuse a folder that has someone else's files."""
        hint = "Give --build-dir a new or empty folder."
        nearest = next(path for path in (self.root, *self.root.parents) if path.exists())
        if not nearest.is_dir():
            raise UsageError(f"{nearest} is not a folder.", hint)
        # In this order, because another run may be making the tree right now.
        if nearest == self.root and any(self.root.iterdir()) and not self.is_marked():
            raise UsageError(f"{self.root} has files, and epforge did not make it.", hint)

    @contextmanager
    def claim(self, progress: Progress) -> Iterator[None]:
        """Make the tree if need be, and keep other runs out of it."""
        waiting = f"Waiting for another epforge to finish in {self.root}"
        while True:
            self.check_usable()
            self.root.mkdir(parents=True, exist_ok=True)
            with locked(self.root / MARKER, lambda: progress.say(waiting)) as still_there:
                if still_there:  # Or else we waited for `clean`.
                    self.state("").mkdir(exist_ok=True)
                    yield
                    return
