"""The contract between the orchestrator and a provider's `sdk.py`."""

import argparse
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, Protocol

from epforge.base.progress import Progress
from epforge.fetch.sources import Sources
from epforge.sdk.toolchain import Toolchain


@dataclass(frozen=True)
class Sdk:
    """What a provider is compiled against."""

    kind: str
    home: Path | None = None
    version: str | None = None
    cmake_defines: dict[str, str] = field(default_factory=dict)
    #: For --dry-run: what `prepare_sdk` downloads or builds, unless it is in the cache.
    needs: str = field(default="", compare=False)


@dataclass(frozen=True)
class Preparation:
    """The build that `prepare_sdk` works for."""

    target: str
    toolchain: Toolchain
    sources: Sources
    jobs: int
    progress: Progress
    #: With --offline, the folder that `gather_sdk` filled. Nothing may then be downloaded.
    bundled: Path | None = None


@dataclass(frozen=True)
class Ingredient:
    """Another project's code that is linked into the provider."""

    name: str
    version: str
    #: An SPDX expression.
    license: str
    license_file: Path


@dataclass(frozen=True)
class Prepared:
    """What `prepare_sdk` made."""

    #: A release keeps this path out of its libraries.
    home: Path | None = None
    cmake_defines: dict[str, str] = field(default_factory=dict)
    #: A release carries their licences, and lists them in its SBOM.
    ingredients: tuple[Ingredient, ...] = ()


@dataclass(frozen=True)
class Runtime:
    """Where a built provider runs on this machine."""

    kind: Literal["hardware", "emulated", "none"]
    #: For people: the chip, or why there is nothing to run on.
    description: str
    #: Added to the environment of the process that loads the provider.
    environment: dict[str, str] = field(default_factory=dict)
    #: Files besides the provider whose change outdates an earlier smoke result.
    files: tuple[Path, ...] = ()


@dataclass(frozen=True)
class Check:
    """One line of `epforge doctor`."""

    name: str
    status: Literal["ok", "warning", "failed"]
    detail: str
    remedy: str = ""


#: Opens an ONNX file in another runtime, and returns what runs it on a model's named inputs.
Peer = Callable[[Path], Callable[[Mapping[str, Any]], Sequence[Any]]]


@dataclass(frozen=True)
class Certification:
    """What certifying a library that was built elsewhere needs to know of this host."""

    #: The chips that the driver itself lists. A library that offers another runs on a stand-in.
    chips: tuple[str, ...] | None = None
    #: The provider option that allows TF32, by 0 or 1. With one, PyTorch is timed on the GPU too.
    tf32_option: str = ""
    #: Further runtimes to time, by name. One that raises `HostError` is skipped.
    peers: Mapping[str, Peer] = field(default_factory=dict)
    #: On hardware, also time BERT, float16, batch 32 and each kernel. The provider that
    #: `stands_in_for` names is then a peer, and gets `tf32_option` too.
    full_bench: bool = False
    #: That provider's option for capturing a graph. With one, it is also timed so.
    capture_option: str = ""


@dataclass(frozen=True)
class HostSdk:
    """What a build needs of the machine that --host names."""

    #: Added to the `options` of the build. `HOST_OPTIONS` in sdk.py must list each key.
    options: dict[str, str] = field(default_factory=dict)
    #: Its files to copy, by their paths in the folder that `options.host_files` will name.
    files: dict[str, Path] = field(default_factory=dict)


class SdkModule(Protocol):
    """The functions of a provider's `sdk.py`. `options` holds the flags that it added.

    It may also have these:

    `find_foreign_runtime` stands in for `find_runtime` when the library is for another
    platform, and so runs under QEMU or Wine with no access to this host's devices.

    `prepare_sdk(options, sdk, job: Preparation) -> Prepared` downloads or builds the SDK, which
    `find_sdk` must not. It runs before every build, so it keeps its result in the cache.

    `gather_sdk(folder, target, sources, progress)` puts what `prepare_sdk` would download into a
    folder of an offline bundle.

    `find_certification() -> Certification` tells `certify` more of the machine.

    With --host, `find_runtime`, `diagnose` and `find_certification` run on that machine. So does
    `find_host_sdk(options) -> HostSdk`, before `find_sdk` runs here. `runtime_files(build_dir)`
    lists what the library loads from the tree besides `lib` and `emulator/NAME`, to be sent too.
    """

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        """Add the provider's flags, each with a default."""

    def find_sdk(self, options: argparse.Namespace) -> Sdk:
        """Choose the SDK, or raise an `EpforgeError`."""

    def find_runtime(self, options: argparse.Namespace, sdk: Sdk, build_dir: Path) -> Runtime:
        """Choose where the library in `build_dir` runs."""

    def diagnose(self, options: argparse.Namespace) -> list[Check]:
        """Examine the host, without raising for what it lacks."""
