"""Chooses the toolkit, cuBLAS and cuDNN: those that are named, the system's, or pinned wheels."""

import argparse
import os
import re
import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from epforge.sdk import HostError, UsageError, expand_home

from .wheels import CUDA_MAJOR, WheelSet, read_pins

CUDA_MAJORS = (12, 13)
CUDNN_MAJOR = 9
#: Where installers put things, besides wherever the nvcc on PATH is.
SYSTEM_TOOLKITS = (Path("/usr/local/cuda"), Path("/opt/cuda"))
SYSTEM_PREFIXES = (Path("/usr"), Path("/usr/local"))

# As NVIDIA's installers, Debian and conda lay them out.
_INCLUDES = ("include", "include/x86_64-linux-gnu", "targets/x86_64-linux/include")
_LIBRARIES = ("lib64", "lib", "lib/x86_64-linux-gnu", "targets/x86_64-linux/lib")


@dataclass(frozen=True)
class Part:
    home: Path
    include: Path
    version: str
    #: nvcc, or the shared library.
    file: Path
    #: Set for a part that is downloaded, which may be yet to happen.
    wheels: WheelSet | None = None

    @property
    def major(self) -> int:
        return int(self.version.partition(".")[0])


@dataclass(frozen=True)
class Selection:
    toolkit: Part
    cublas: Part
    cudnn: Part
    #: Why an installation of the system's was passed over.
    notes: tuple[str, ...] = ()

    @property
    def parts(self) -> dict[str, Part]:
        return {"CUDA toolkit": self.toolkit, "cuBLAS": self.cublas, "cuDNN": self.cudnn}

    @property
    def downloads(self) -> list[WheelSet]:
        return [part.wheels for part in self.parts.values() if part.wheels]


class _UnusableError(Exception):
    """Completes a sentence that begins with a folder."""


def select_sdk(options: argparse.Namespace) -> Selection:
    if options.cuda_sdk == "wheels":
        if options.cuda_home or options.cudnn_home:
            raise UsageError(
                "--cuda-sdk wheels uses no installation, so none can be named.",
                "Leave out --cuda-sdk, or --cuda-home and --cudnn-home.",
            )
        return _pinned()

    named_cudnn = None
    if named := _named(options.cudnn_home, "--cudnn-home", "CUDNN_HOME"):
        try:
            named_cudnn = _read_cudnn(named[0])
        except _UnusableError as error:
            hint = f"Name the folder with cuDNN {CUDNN_MAJOR}'s include and lib, or name none."
            raise UsageError(f"{named[1]} names {named[0]}, which {error}.", hint) from None

    downloads = options.cuda_sdk == "auto"
    if named := _named(options.cuda_home, "--cuda-home", "CUDA_HOME"):
        try:
            return _complete(_read_toolkit(named[0]), named_cudnn, downloads)
        except _UnusableError as error:
            hint = "Name a whole toolkit of CUDA 12 or 13, or use --cuda-sdk wheels."
            raise UsageError(f"{named[1]} names {named[0]}, which {error}.", hint) from None

    notes = []
    for home in _system_toolkits():
        try:
            return _complete(_read_toolkit(home), named_cudnn, downloads)
        except _UnusableError as error:
            notes.append(f"{home} {error}")
    if not downloads:
        raise HostError(
            f"--cuda-sdk toolkit found no whole toolkit: {'; '.join(notes) or 'there is no nvcc'}.",
            "Name one with --cuda-home, or leave out --cuda-sdk to use NVIDIA's wheels.",
        )
    pinned = _pinned()
    return Selection(pinned.toolkit, pinned.cublas, named_cudnn or pinned.cudnn, tuple(notes))


def _named(given: str | None, flag: str, variable: str) -> tuple[Path, str] | None:
    """A folder that the user named must be right, or another would be used unnoticed."""
    if given is not None and not given.strip():
        raise UsageError(f"{flag} is empty.", "Name a folder, or leave the flag out.")
    text = given or os.environ.get(variable, "").strip()
    return (expand_home(text).resolve(), flag if given else variable) if text else None


def _system_toolkits() -> Iterator[Path]:
    nvcc = shutil.which("nvcc")
    on_path = [Path(nvcc).resolve().parents[1]] if nvcc else []
    for home in dict.fromkeys(path.resolve() for path in (*on_path, *SYSTEM_TOOLKITS)):
        if (home / "bin/nvcc").is_file():
            yield home


def _complete(toolkit: Part, cudnn: Part | None, downloads: bool) -> Selection:
    """Adds the libraries, from the toolkit and the system if they have them."""
    pinned = _pinned()
    cublas = _read_cublas(toolkit)
    cudnn = cudnn or next(_installed_cudnns(toolkit), None)
    if not (cublas and cudnn) and not (downloads and toolkit.major == CUDA_MAJOR):
        lack = f"cuDNN {CUDNN_MAJOR}, which --cudnn-home can name" if cublas else "cuBLAS"
        raise _UnusableError(f"has CUDA {toolkit.version} without {lack}")
    return Selection(toolkit, cublas or pinned.cublas, cudnn or pinned.cudnn)


def _installed_cudnns(toolkit: Part) -> Iterator[Part]:
    for home in (toolkit.home, *SYSTEM_PREFIXES):
        try:
            yield _read_cudnn(home)
        except _UnusableError:
            continue


def _pinned() -> Selection:
    pins = read_pins()

    def part(name: str, file: str) -> Part:
        home = pins[name].home
        return Part(home, home / "include", pins[name].version, home / file, pins[name])

    return Selection(
        part("toolkit", "bin/nvcc"),
        part("cublas", f"lib/libcublasLt.so.{CUDA_MAJOR}"),
        part("cudnn", f"lib/libcudnn.so.{CUDNN_MAJOR}"),
    )


def _read_toolkit(home: Path) -> Part:
    nvcc = _find(home, ["bin"], "nvcc")
    header = _find(home, _INCLUDES, "cuda.h")
    [number] = _read_macros(header, "CUDA_VERSION")
    version = f"{number // 1000}.{number % 1000 // 10}"
    if number // 1000 not in CUDA_MAJORS:
        raise _UnusableError(f"has CUDA {version}")
    return Part(home, header.parent, version, nvcc)


def _read_cublas(toolkit: Part) -> Part | None:
    try:
        header = _find(toolkit.home, _INCLUDES, "cublas_api.h")
        numbers = _read_macros(header, "CUBLAS_VER_MAJOR", "CUBLAS_VER_MINOR", "CUBLAS_VER_PATCH")
        library = _find(toolkit.home, _LIBRARIES, f"libcublasLt.so.{numbers[0]}")
    except _UnusableError:
        return None
    return Part(toolkit.home, header.parent, ".".join(map(str, numbers)), library)


def _read_cudnn(home: Path) -> Part:
    header = _find(home, _INCLUDES, "cudnn_version.h")
    numbers = _read_macros(header, "CUDNN_MAJOR", "CUDNN_MINOR", "CUDNN_PATCHLEVEL")
    version = ".".join(map(str, numbers))
    if numbers[0] != CUDNN_MAJOR:
        raise _UnusableError(f"has cuDNN {version}")
    return Part(home, header.parent, version, _find(home, _LIBRARIES, f"libcudnn.so.{CUDNN_MAJOR}"))


def _find(home: Path, folders: list[str] | tuple[str, ...], name: str) -> Path:
    for folder in folders:
        if os.path.isfile(path := home / folder / name):  # noqa: PTH113 (it never raises)
            return path
    raise _UnusableError(f"has no {folders[0]}/{name}" if home.is_dir() else "is not a folder")


def _read_macros(header: Path, *names: str) -> list[int]:
    text = header.read_bytes()
    found = [re.search(rb"#define +%s +(\d{1,9})\b" % name.encode(), text) for name in names]
    if not all(found):
        raise _UnusableError(f"has a {header.name} that states no version")
    return [int(match[1]) for match in found if match]
