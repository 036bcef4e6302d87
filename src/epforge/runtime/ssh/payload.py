"""The runtime that another machine gets once: conda-forge's Python, with ORT and ONNX in it."""

import io
import json
import re
import sys
import tarfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from epforge.base.errors import HostError, UsageError
from epforge.base.files import fingerprint
from epforge.base.locations import cache_dir
from epforge.base.progress import Progress
from epforge.fetch.downloads import cached
from epforge.fetch.prefixes import LOCKS, Prefix, install, read_lock
from epforge.fetch.sources import Sources
from epforge.runtime.ssh.agent import CONTENTS

#: Changes with the layout of the archive.
_LAYOUT = 1
_FILE = "runtime.tar.gz"
#: What only compilers, manuals, terminals and Tk need.
_UNUSED = re.compile(
    r"(?:include|man|share|\w+-conda\w*-linux-gnu|lib/(?:lib)?(?:i?tcl|tk|tdbc|thread)[^/]*)(?:/|$)"
    r"|bin/(?!python)|.*(?:\.a|/__pycache__(?:/.*)?)$"
)

_Member = tuple[tarfile.TarInfo, IO[bytes] | None]


@dataclass(frozen=True)
class Payload:
    target: str
    #: Such as "3.11".
    version: str
    python: Prefix
    requirements: tuple[str, ...]

    @property
    def name(self) -> str:
        """Of its folder on the other machine, which is never changed once it is there."""
        return f"runtime-{fingerprint(_LAYOUT, self.python.packages, self.requirements)[:12]}"

    def archive(self, sources: Sources, progress: Progress) -> Path:
        def fill(scratch: Path) -> Path:
            packages = scratch / "packages"
            words: list[str | Path] = ["--target", packages, "--no-compile", *self.requirements]
            members = self._python_members(sources, progress)
            sources.pip("install", words, self.target, self.version, progress)
            site = f"lib/python{self.version}/site-packages/"
            (folder := scratch / "archive").mkdir()
            _pack(folder / _FILE, self.name, members, _members_of(packages, site))
            return folder

        location = cache_dir() / "python" / f"{self.name}-{self.target}"
        title = f"Gathering Python and ONNX Runtime for {self.target}"
        return cached(location, title, fill, progress) / _FILE

    def _python_members(self, sources: Sources, progress: Progress) -> Iterator[_Member]:
        if (bundle := sources.bundle) is None:
            return _members_of(install(self.python, sources, progress))
        bundle.require(host=self.target)
        bundle.require_python(self.version)
        if not (carried := bundle.root / "python" / f"{self.target}.tar.gz").is_file():
            raise UsageError(
                f"The bundle {bundle.root} lacks python/{carried.name}, which --host sends.",
                "Make a new one with `epforge fetch --with-python`.",
            )
        return _members_in(carried)


def find_payload(target: str, sources: Sources) -> Payload:
    """It has the versions that are here, so that a result does not depend on where it was had."""
    import importlib.metadata  # Slow.

    known = [int(path.name.split("-")[1][2:]) for path in LOCKS.glob(f"python-3.*-{target}.txt")]
    version = f"3.{min(sys.version_info.minor, max(known, default=0))}"
    if (python := read_lock(f"python-{version}-{target}")) is None:
        raise HostError(f"epforge has no Python for {target}.")
    # epforge does not pin NumPy, so a bundle has whichever was newest.
    names = ("onnx", "onnxruntime") if sources.bundle else ("numpy", "onnx", "onnxruntime")
    requirements = tuple(f"{name}=={importlib.metadata.version(name)}" for name in names)
    return Payload(target, version, python, requirements)


def _members_of(folder: Path, prefix: str = "") -> Iterator[_Member]:
    with tarfile.open(fileobj=io.BytesIO(), mode="w") as describer:
        for path in sorted(folder.rglob("*")):
            info = describer.gettarinfo(path, prefix + str(path.relative_to(folder)))
            if not info.isreg():
                yield info, None
                continue
            with path.open("rb") as file:
                yield info, file


def _members_in(archive: Path) -> Iterator[_Member]:
    with tarfile.open(archive) as tar:
        for info in tar:
            yield info, tar.extractfile(info) if info.isreg() else None


def _pack(archive: Path, root: str, *parts: Iterator[_Member]) -> None:
    sizes = {}
    with tarfile.open(archive, "w:gz", compresslevel=3, format=tarfile.GNU_FORMAT) as tar:
        for info, content in (member for part in parts for member in part):
            name = info.name.removeprefix("./")
            if info.isdir() or _UNUSED.match(name):
                continue
            if info.isreg():
                sizes[name] = info.size
            # A new header has no owner, and no date that is in the future on the other machine.
            header = tarfile.TarInfo(f"{root}/{name}")
            header.type, header.size, header.mode = info.type, info.size, info.mode & 0o755
            header.mtime = 10**9
            header.linkname = f"{root}/{info.linkname}" if info.islnk() else info.linkname
            tar.addfile(header, content)
        listing = json.dumps(sizes).encode()
        header = tarfile.TarInfo(f"{root}/{CONTENTS}")
        header.size, header.mtime = len(listing), 10**9
        tar.addfile(header, io.BytesIO(listing))
