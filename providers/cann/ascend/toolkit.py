"""One installed version of CANN."""

import hashlib
import os
from contextlib import suppress
from dataclasses import dataclass
from itertools import product
from pathlib import Path

from epforge.sdk import HostError

from .files import exists, files_below, resolve
from .info import read_value
from .versions import is_version

ARCHITECTURES = ("aarch64", "x86_64")
RUNTIME_LIBRARIES = ("libacl_rt.so", "libascendcl.so")
OPERATOR_LIBRARIES = ("libopapi_nn.so", "libopapi_math.so", "libopapi.so")
#: Where, in a home, the built-in operators keep their headers, libraries and kernels.
OPERATORS = Path("opp/built-in/op_impl/ai_core/tbe")

_PACKAGES = ("toolkit", "nnae", "nnrt")
_CORE_HEADERS = ("acl/acl.h", "aclnn/acl_meta.h")
_OPERATOR_HEADER = "aclnnop/aclnn_add.h"
_HEADER_SUFFIXES = (".h", ".hpp", ".inc")


@dataclass(frozen=True)
class Toolkit:
    """A toolkit or a runtime-only install. No link is left in `home`, so none can redirect it."""

    home: Path
    version: str
    architecture: str

    def __str__(self) -> str:
        return f"CANN {self.version} in {self.home}"

    @property
    def platform_dir(self) -> Path:
        return self.home / f"{self.architecture}-linux"

    @property
    def library_dir(self) -> Path:
        return self._folder("lib64")

    def include_dirs(self) -> list[Path]:
        main = self._folder("include")
        # Before 8.5 the operators' headers live under opp/, and include/ only has links to them.
        original = self.home / OPERATORS / "op_api/include"
        if not exists(main / _OPERATOR_HEADER) and exists(original / _OPERATOR_HEADER):
            return [main, original]
        return [main]

    def header_problem(self) -> HostError | None:
        """Why the provider cannot be compiled against this install, if it cannot."""
        folders = self.include_dirs()
        for header in (*_CORE_HEADERS, _OPERATOR_HEADER):
            if not any(os.access(folder / header, os.R_OK) for folder in folders):
                package = "kernels (ops)" if header == _OPERATOR_HEADER else "full toolkit"
                return HostError(
                    f"{self} has no readable header {header}.",
                    f"Install the {package} package of this version, or pass --cann-sdk stub to "
                    "compile against epforge's own headers and still run on this install.",
                )
        return None

    def files_to_compile_against(self) -> dict[str, Path]:
        """By their places in a copy, which has no links and counts as a toolkit."""
        platform = self.platform_dir.name
        files = {
            f"{platform}/include/{header.relative_to(folder)}": header
            for folder in reversed(self.include_dirs())
            for header in files_below(folder)
            if header.suffix in _HEADER_SUFFIXES and os.access(header, os.R_OK)
        }
        record = find_record(self.home, self.architecture)
        return files | ({f"{platform}/{record.path.name}": record.path} if record else {})

    def stamp(self) -> str:
        """Changes with any header. Installers keep old dates, which a build tool would miss."""
        facts = [str(self)]
        parts = ("acl", "acl/error_codes", "aclnn", "aclnnop")
        for folder, part in product(self.include_dirs(), parts):
            with suppress(OSError), os.scandir(folder / part) as entries:
                for header in filter(os.DirEntry.is_file, entries):
                    status = header.stat()
                    facts.append(f"{part}/{header.name} {status.st_size} {status.st_mtime_ns}")
        return hashlib.sha256(os.fsencode("\n".join(sorted(facts)))).hexdigest()[:16]

    def _folder(self, name: str) -> Path:
        """The home's own `name` is normally a link, but a slimmed copy may have only that."""
        original, alias = self.platform_dir / name, self.home / name
        return alias if exists(alias) and not exists(original) else original


@dataclass(frozen=True)
class Record:
    """The info file that makes a folder an install."""

    path: Path
    architecture: str


def find_record(folder: Path, architecture: str = "") -> Record | None:
    """Prefers `architecture`, in a folder that has both."""
    for candidate in sorted(ARCHITECTURES, key=lambda name: name != architecture):
        platform = folder / f"{candidate}-linux"
        if not exists(platform):
            continue
        # Runtime-only installs may keep the file in the home itself.
        for parent, package in product((platform, folder), _PACKAGES):
            if exists(path := parent / f"ascend_{package}_install.info"):
                return Record(path, candidate)
    return None


def home_of(folder: Path, architecture: str = "") -> Path:
    """The version's own folder behind `folder`, which may be a link or a folder of links."""
    record = find_record(folder, architecture)
    return (record and enclosing_install(record.path)) or resolve(folder)


def enclosing_install(path: Path) -> Path | None:
    """The install, or folder of links such as `latest`, that `path` lies in."""
    path = resolve(path)
    return next((folder for folder in (path, *path.parents) if find_record(folder)), None)


def open_toolkit(folder: Path, architecture: str) -> Toolkit:
    """Read the install in `folder`, or raise a `HostError` that says how it is broken."""
    home = home_of(folder, architecture)
    record = find_record(home, architecture)
    if record is None:
        raise HostError(
            f"{folder} has no readable {architecture}-linux/ascend_toolkit_install.info.",
            "Check that this user may read the folder, or reinstall the toolkit.",
        )
    if {":", ";"} & set(str(home)):
        raise HostError(
            f"The path {home} has a ':' or ';', which would split it in a search path.",
            "Install the toolkit under another path.",
        )
    version = read_value(record.path, "version")
    if version is None or not is_version(version):
        found = "no version= line" if version is None else f"the malformed version {version!r}"
        raise HostError(
            f"{record.path} has {found}.", "Restore the file, or reinstall the toolkit."
        )

    toolkit = Toolkit(home, version, record.architecture)
    _refuse_mixture(toolkit)
    return toolkit


def runtime_library(folder: Path) -> Path | None:
    return next((folder / name for name in RUNTIME_LIBRARIES if exists(folder / name)), None)


def _refuse_mixture(toolkit: Toolkit) -> None:
    headers = (*_CORE_HEADERS, _OPERATOR_HEADER)
    libraries = (*RUNTIME_LIBRARIES, "libnnopbase.so", *OPERATOR_LIBRARIES)
    for part in (
        toolkit.home / "opp",
        *(folder / header for folder in toolkit.include_dirs() for header in headers),
        *(toolkit.library_dir / name for name in libraries),
    ):
        if resolve(part).is_relative_to(toolkit.home):
            continue
        if other := enclosing_install(part):
            raise HostError(
                f"{toolkit} is mixed with another toolkit: {part} leads into {other}.",
                "Reinstall it, or name the other one with --cann-home.",
            )
