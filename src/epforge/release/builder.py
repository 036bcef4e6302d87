"""Runs the tools of a release, in an environment that is the same on every machine."""

import os
import shlex
import shutil
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from epforge.base.progress import Progress
from epforge.base.targets import is_windows, machine_of
from epforge.build.plan import Component
from epforge.build.tree import BuildTree
from epforge.fetch.downloads import LICENSES
from epforge.fetch.sources import WINDOWS_TAG
from epforge.release.archives import release_date
from epforge.sdk import Prepared
from epforge.sdk.ninja import run_tool
from epforge.sdk.toolchain import Toolchain

#: That of the pinned compiler's sysroot.
MANYLINUX = "manylinux_2_17"

_LINKER_FLAGS = "-Wl,--build-id=sha1 -Wl,--gc-sections"

# Each of these can reach the compiler or the build backend. A compiler cache is left out too: it
# rewrites paths, so the result would depend on whether there is one.
_UNSET_NAMES = ("CC", "CXX", "CPATH", "LIBRARY_PATH", "LD_RUN_PATH", "COMPILER_PATH", "PYTHONPATH")
_UNSET_PREFIXES = ("CMAKE_", "SKBUILD_", "GCC_")
_UNSET_SUFFIXES = ("FLAGS", "_INCLUDE_PATH")


def platform_tag(target: str) -> str:
    return WINDOWS_TAG if is_windows(target) else f"{MANYLINUX}_{machine_of(target)}"


@dataclass(frozen=True)
class Builder:
    tree: BuildTree
    jobs: int
    progress: Progress

    def run(self, title: str, command: Sequence[str | Path], extra: Mapping[str, str] = {}) -> None:
        environment = {
            name: value
            for name, value in os.environ.items()
            if name not in _UNSET_NAMES
            and not name.startswith(_UNSET_PREFIXES)
            and not name.endswith(_UNSET_SUFFIXES)
        }
        environment |= {
            "SOURCE_DATE_EPOCH": str(release_date()),
            "PYTHONDONTWRITEBYTECODE": "1",
            "CMAKE_BUILD_PARALLEL_LEVEL": str(self.jobs),
            "NO_COLOR": "1",
            **extra,
        }
        with self.progress.step(title):
            run_tool(title, command, self.tree.root, self.progress, environment)

    def sdist(self, name: str, sources: Path, out: Path) -> Path:
        self.run(f"Packing the sources of {name}", _frontend("--sdist", sources, out))
        [sdist] = out.glob("*.tar.gz")
        return sdist

    def wheel(
        self,
        part: Component,
        prepared: Prepared,
        target: str,
        tools: Toolchain,
        sdist: Path,
        work: Path,
    ) -> Path:
        """Build from the sdist, which is thereby known to be whole. CMake's tree is work/build."""
        assert tools.prefix is not None
        compiler = tools.prefix.location
        shutil.unpack_archive(sdist, work / "unpacked")
        [unpacked] = (work / "unpacked").iterdir()
        source = unpacked.rename(work / "source")
        _copy_runtime_licenses(compiler, source / "licenses/libstdc++")
        if is_windows(target):
            _copy_mingw_licenses(compiler, source / "licenses")

        # Also the debug information must have no path, because the build ID is its hash too.
        places = {work: "/epforge", compiler: "/compiler"}
        if home := prepared.home or part.sdk.home:
            places[home] = "/sdk"
        flags = ["-g", *(f"-ffile-prefix-map={path}={name}" for path, name in places.items())]
        defines = {
            **tools.cmake_defines(target),
            **part.cmake_defines(),
            **prepared.cmake_defines,
            "CMAKE_CXX_FLAGS": shlex.join(flags),
            "CMAKE_MODULE_LINKER_FLAGS": _LINKER_FLAGS,
            "CMAKE_SHARED_LINKER_FLAGS": _LINKER_FLAGS,
            "CMAKE_SKIP_INSTALL_RPATH": "ON",
        }
        settings = [f"-Ccmake.define.{name}={value}" for name, value in defines.items()]
        settings.append("-Cbuild-dir=../build")
        self.run(
            f"Compiling {part.name} for {target}",
            [*_frontend("--wheel", source, work / "wheel"), *settings],
            {
                "_PYTHON_HOST_PLATFORM": platform_tag(target),
                "CMAKE_EXECUTABLE": str(tools.cmake),
                "CMAKE_GENERATOR": "Ninja",
                "PATH": os.pathsep.join([str(tools.ninja.parent), *os.get_exec_path()]),
            },
        )
        [wheel] = (work / "wheel").glob("*.whl")
        return wheel


def _frontend(kind: str, source: Path, out: Path) -> list[str | Path]:
    flags = [kind, "--no-isolation", "--skip-dependency-check"]
    return [sys.executable, "-P", "-m", "build", *flags, "--outdir", out, source]


def _copy_runtime_licenses(compiler: Path, folder: Path) -> None:
    """libstdc++ is linked in. It is under the GPL, with GCC's exception for compiled programs."""
    folder.mkdir()
    [gpl] = compiler.glob(f"{LICENSES}/binutils_impl_*/COPYING3")
    for text in (gpl, compiler / "share/licenses/gcc/RUNTIME.LIBRARY.EXCEPTION"):
        shutil.copyfile(text, folder / text.name)


def _copy_mingw_licenses(compiler: Path, folder: Path) -> None:
    """A DLL also has MinGW-w64's start-up code and its threads."""
    texts = {
        "mingw-w64-crt": "*-crt-git/COPYING",
        "winpthreads": "*-winpthreads-git/mingw-w64-libraries/winpthreads/COPYING",
    }
    for name, pattern in texts.items():
        [text] = (compiler / LICENSES).glob(pattern)
        (folder / name).mkdir()
        shutil.copyfile(text, folder / name / text.name)
