"""Turns a request into what will be run, and refuses what cannot work. Writes nothing."""

import argparse
import os
import sys
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from epforge.base.errors import UsageError
from epforge.base.locations import SOURCE_ROOT, host_platform
from epforge.base.targets import is_foreign, is_windows
from epforge.build import launchers
from epforge.build.ops.reduction import Reduction
from epforge.build.ownership import check_outside
from epforge.build.paths import check_path
from epforge.build.providers import Provider, load_sdk, sdk_options
from epforge.build.tree import BuildTree
from epforge.fetch import ort_headers
from epforge.fetch.downloads import Pin, read_pin
from epforge.fetch.sources import Sources
from epforge.sdk import Sdk
from epforge.sdk.toolchain import Toolchain, find_toolchain, pinned_toolchain

_LAUNCHER = "CMAKE_CXX_COMPILER_LAUNCHER"
_SET_BY_FLAG = {
    _LAUNCHER: "--launcher alone",
    "CMAKE_SYSTEM_NAME": "--target",
    "CMAKE_SYSTEM_PROCESSOR": "--target",
    "CMAKE_BUILD_TYPE": "--config",
    "EPFORGE_SANITIZE": "--sanitize",
    "EPFORGE_KEPT": "--ops-config alone",
    "EPFORGE_ORT_INCLUDE": "--ort-include",
    "EPFORGE_PROVIDER_DIRS": "--providers",
    "EPFORGE_ONNXIFI": "--onnxifi",
}


@dataclass(frozen=True)
class Request:
    providers: list[Provider]
    tree: BuildTree
    config: str
    sanitize: str
    jobs: int
    #: For each provider's name, those of its own flags that were given.
    provider_options: dict[str, dict[str, Any]] = field(default_factory=dict)
    #: From -D. A key may end in CMake's `:TYPE`.
    defines: dict[str, str] = field(default_factory=dict)
    ort_include: Path | None = None
    sources: Sources = field(default_factory=Sources)
    target: str = field(default_factory=host_platform)
    pinned_compiler: bool = False
    launcher: str = launchers.AUTO
    onnxifi: bool = False
    reduction: Reduction | None = None


@dataclass(frozen=True)
class Component:
    """A provider, and what it is built with."""

    provider: Provider
    options: dict[str, Any]
    sdk: Sdk

    @property
    def name(self) -> str:
        return self.provider.name

    def sdk_options(self, *, require_device: bool) -> argparse.Namespace:
        return sdk_options(self.provider, self.options, require_device=require_device)

    def cmake_defines(self) -> dict[str, str]:
        prefix = f"EPFORGE_{self.name.upper()}"
        return {
            f"{prefix}_PROVIDER_NAME": self.provider.manifest.provider_name,
            f"{prefix}_VERSION": self.provider.manifest.version,
            f"{prefix}_SDK_KIND": self.sdk.kind,
            f"{prefix}_SDK_VERSION": self.sdk.version or "",
            **self.sdk.cmake_defines,
        }


@dataclass(frozen=True)
class Plan:
    tree: BuildTree
    components: list[Component]
    toolchain: Toolchain
    downloads: list[Pin]
    configure_command: list[str]
    compile_command: list[str]


def make_plan(request: Request, *, require_device: bool) -> Plan:
    tree = request.tree
    if request.ort_include:
        downloads, include = [], ort_headers.find_headers(request.ort_include)
    else:
        pin = read_pin(ort_headers.PIN)
        downloads, include = [pin], pin.location
    directories = [provider.directory for provider in request.providers]
    for path in (tree.root, SOURCE_ROOT, include, Path(sys.executable), *directories):
        check_path(path)
    tree.check_usable()
    check_outside(tree, [include, *directories])
    if request.onnxifi:
        check_onnxifi(request.providers, [request.target])

    if bundle := request.sources.bundle:
        bundle.require(host=host_platform(), providers=[each.name for each in request.providers])
    components = [
        find_component(provider, request.provider_options, require_device)
        for provider in request.providers
    ]

    extra = {key.partition(":")[0]: (key, value) for key, value in request.defines.items()}
    _, compiler = extra.pop("CMAKE_CXX_COMPILER", (None, None))
    toolchain = _choose_toolchain(request, compiler)
    check_path(Path(toolchain.compiler[0]))
    defines = {
        "CMAKE_BUILD_TYPE": request.config,
        **toolchain.cmake_defines(request.target),
        **project_defines(request.providers, include),
        "EPFORGE_SANITIZE": request.sanitize,
        "EPFORGE_ONNXIFI": "ON" if request.onnxifi else "OFF",
    }
    if request.reduction:
        defines["EPFORGE_KEPT"] = str(tree.kept)
    for component in components:
        defines |= component.cmake_defines()
    own_launcher = request.launcher == launchers.AUTO and _LAUNCHER in extra
    launcher = launchers.launcher_command(request.launcher, tree.root, toolchain.compiler[0])
    if launcher and not own_launcher:
        defines[_LAUNCHER] = ";".join(launcher)
    # The report would no longer say what was built.
    if taken := sorted(defines.keys() & extra.keys()):
        flag = _SET_BY_FLAG.get(taken[0])
        hint = f"Use {flag}." if flag else "Leave it out, and see `epforge build --help`."
        raise UsageError(f"-D cannot set {taken[0]}, because epforge sets it.", hint)
    defines |= dict(extra.values())

    # --fresh forgets what an earlier -D or SDK left in CMake's cache. Object files stay.
    configure = [toolchain.cmake, "--fresh", "-G", "Ninja", "-S", SOURCE_ROOT, "-B", tree.root]
    return Plan(
        tree,
        components,
        toolchain,
        downloads,
        [*map(str, configure), *(f"-D{key}={value}" for key, value in defines.items())],
        [str(toolchain.ninja), "-C", str(tree.root), "-j", str(request.jobs)],
    )


def check_onnxifi(providers: Iterable[Provider], targets: Iterable[str]) -> None:
    if any(map(is_windows, targets)):
        raise UsageError("ONNXIFI backends are built for Linux only.", "Leave out --onnxifi.")
    if all(provider.manifest.kind != "provider" for provider in providers):
        raise UsageError(
            "--onnxifi needs a provider, and only custom operators are selected.", "Leave it out."
        )


def find_component(
    provider: Provider, provider_options: Mapping[str, dict[str, Any]], require_device: bool
) -> Component:
    given = provider_options.get(provider.name, {})
    sdk = load_sdk(provider).find_sdk(sdk_options(provider, given, require_device=require_device))
    if sdk.home:
        check_path(sdk.home)
    return Component(provider, given, sdk)


def project_defines(providers: Sequence[Provider], ort_include: Path) -> dict[str, str]:
    return {
        "Python3_EXECUTABLE": sys.executable,
        "EPFORGE_ORT_INCLUDE": str(ort_include),
        "EPFORGE_PROVIDER_DIRS": ";".join(str(provider.directory) for provider in providers),
    }


def _choose_toolchain(request: Request, compiler: str | None) -> Toolchain:
    """`compiler` is the one that -D names. CXX is taken to name one for this host."""
    bundle, foreign = request.sources.bundle, is_foreign(request.target)
    if request.sanitize and (foreign or request.pinned_compiler):
        raise UsageError(
            "--sanitize needs this host's own compiler.",
            "Leave out --target and --pinned-compiler.",
        )
    if compiler and request.pinned_compiler:
        raise UsageError("-D names a compiler, and so does --pinned-compiler.", "Leave one out.")
    carried = bundle and bundle.has_compiler and not (os.environ.get("CXX") or request.sanitize)
    if compiler or not (foreign or request.pinned_compiler or carried):
        return find_toolchain(compiler)
    return pinned_toolchain(request.target)
