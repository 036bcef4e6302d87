"""NVIDIA's pinned wheels, which stand in for whatever part of the SDK a host lacks."""

import shutil
import tomllib
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from epforge.sdk import HostError, Preparation, Progress, Sources, cache_dir, cached, fingerprint

#: The major version of CUDA that they are for.
CUDA_MAJOR = 13

_PINS = Path(__file__).with_name("wheels.toml")
# None of them has any Python in it.
_PYTHON = "3.11"
# They unpack to about twice their size, beside the download.
_ROOM_FOR_EACH_BYTE = 3


@dataclass(frozen=True)
class Wheel:
    name: str
    version: str
    size: int
    sha256: str


@dataclass(frozen=True)
class WheelSet:
    """The wheels of one part. The first gives it its version."""

    part: str
    wheels: tuple[Wheel, ...]

    @property
    def version(self) -> str:
        return self.wheels[0].version

    @property
    def size(self) -> int:
        return sum(wheel.size for wheel in self.wheels)

    @property
    def location(self) -> Path:
        name = f"{self.part}-{self.version}-{fingerprint(self.wheels)[:12]}"
        return cache_dir() / "cuda" / name

    @property
    def home(self) -> Path:
        """The folder with include/ and lib/."""
        return self.location / "nvidia" / ("cudnn" if self.part == "cudnn" else f"cu{CUDA_MAJOR}")


def read_pins() -> dict[str, WheelSet]:
    pins = tomllib.loads(_PINS.read_text(encoding="utf-8"))
    return {part: WheelSet(part, tuple(Wheel(**pin) for pin in pins[part])) for part in pins}


def describe(sets: Iterable[WheelSet]) -> str:
    wheels = [wheel for each in sets for wheel in each.wheels]
    return f"{len(wheels)} of NVIDIA's wheels ({sum(wheel.size for wheel in wheels) / 1e6:.0f} MB)"


def install(sets: list[WheelSet], job: Preparation) -> None:
    if absent := [each for each in sets if not each.location.exists()]:
        folder = absent[0].location.parent
        folder.mkdir(parents=True, exist_ok=True)
        needed = _ROOM_FOR_EACH_BYTE * sum(each.size for each in absent)
        if (free := shutil.disk_usage(folder).free) < needed:
            raise HostError(
                f"{describe(absent)} need {needed / 1e6:.0f} MB to unpack, and {folder} has "
                f"{free / 1e6:.0f} MB free.",
                "Make room, or name another folder in EPFORGE_CACHE_DIR.",
            )
        action = "unpacks" if job.bundled else "downloads"
        job.progress.say(
            f"CUDA: this build {action} {describe(absent)} into {folder}, once. They are under "
            "NVIDIA's licences. --cuda-home and --cudnn-home name an installation instead."
        )
    for each in sets:
        _install(each, job)


def _install(wheels: WheelSet, job: Preparation) -> None:
    def fill(scratch: Path) -> Path:
        words = [*_pinned([wheels], scratch), "--no-compile", "--target", scratch / "packages"]
        if job.bundled:
            words += ["--find-links", job.bundled.as_uri()]
        job.sources.pip("install", words, job.target, _PYTHON, job.progress)
        return scratch / "packages"

    cached(wheels.location, f"Installing {wheels.part}: {describe([wheels])}", fill, job.progress)


def gather(folder: Path, target: str, sources: Sources, progress: Progress) -> None:
    sets = list(read_pins().values())
    with progress.step(f"Downloading {describe(sets)}"):
        words = [*_pinned(sets, folder), "--dest", folder]
        sources.pip("download", words, target, _PYTHON, progress)


def _pinned(sets: Iterable[WheelSet], folder: Path) -> list[str | Path]:
    """pip takes hashes only from a file. Its own cache would keep each wheel a second time."""
    wheels = [wheel for each in sets for wheel in each.wheels]
    lines = [f"{wheel.name}=={wheel.version} --hash=sha256:{wheel.sha256}\n" for wheel in wheels]
    (folder / "requirements.txt").write_text("".join(lines), encoding="utf-8")
    return ["--no-deps", "--no-cache-dir", "--require-hashes", "-r", folder / "requirements.txt"]
