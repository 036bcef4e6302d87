"""Pinned sets of conda-forge packages, such as a compiler, each unpacked into one folder.

Their programs find their files relative to themselves, so nothing of conda's is needed to run them.
"""

import os
import re
from dataclasses import dataclass
from pathlib import Path

from epforge.base.files import fingerprint
from epforge.base.locations import PACKAGE, cache_dir
from epforge.base.progress import Progress
from epforge.fetch.downloads import LICENSES, Package, cached, unpack
from epforge.fetch.sources import Sources

LOCKS = PACKAGE / "locks"


@dataclass(frozen=True)
class Prefix:
    name: str
    packages: tuple[Package, ...]

    @property
    def location(self) -> Path:
        return cache_dir() / "conda" / f"{self.name}-{fingerprint(self.packages)[:12]}"


def read_lock(name: str) -> Prefix | None:
    path = LOCKS / f"{name}.txt"
    if not path.is_file():
        return None
    lines = [line.split() for line in path.read_text(encoding="utf-8").splitlines()]
    return Prefix(name, tuple(Package(file, digest) for digest, file in lines))


def install(prefix: Prefix, sources: Sources, progress: Progress) -> Path:
    def fill(scratch: Path) -> Path:
        channel = sources.channel_with(prefix.packages)
        whole = scratch / "prefix"
        (whole / LICENSES).mkdir(parents=True)
        for done, package in enumerate(prefix.packages):
            progress.advance(done, len(prefix.packages), package.name)
            contents = unpack(package, channel, scratch / package.name)
            if (contents / "info/licenses").is_dir():
                (contents / "info/licenses").rename(whole / LICENSES / package.name)
            (contents / "info").rename(scratch / f"{package.name}.info")
            _merge(contents, whole)
        _drop_rpath(whole)
        return whole

    return cached(prefix.location, f"Downloading {prefix.name}", fill, progress)


def _merge(source: Path, target: Path) -> None:
    for entry in source.iterdir():
        place = target / entry.name
        if entry.is_dir() and not entry.is_symlink() and place.is_dir():
            _merge(entry, place)
        elif not os.path.lexists(place):
            entry.rename(place)


def _drop_rpath(prefix: Path) -> None:
    """conda-forge's GCC would write its own folder into everything that it links."""
    for specs in prefix.glob("lib/gcc/*/*/*specs"):
        specs.write_bytes(re.sub(rb"-rpath [^\s}]+", b"", specs.read_bytes()))
