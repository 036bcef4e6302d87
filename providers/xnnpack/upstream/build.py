"""Builds XNNPACK into the cache, once for each target and compiler."""

import os
import sys
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

from epforge.sdk import (
    COMPILER_REMEDY,
    HostError,
    Preparation,
    ProgramError,
    Toolchain,
    cache_dir,
    cached,
    fingerprint,
    output_of,
    run_tool,
)

from .download import download
from .projects import Project
from .trees import check, lay_out

RECIPE = Path(__file__).parents[1] / "recipe"


def build(projects: Sequence[Project], given: Mapping[Project, Path], job: Preparation) -> Path:
    """The installed XNNPACK. The sources that are not `given` are downloaded."""
    place = location(projects, job.target, job.toolchain)
    origins = dict(given)

    def fill(scratch: Path) -> Path:
        if job.progress.log is None:
            job.progress.start_log(Path(f"{place}.log"))
        # A name of its own, because the compilers of a killed build may still be writing.
        work = Path(tempfile.mkdtemp(dir=scratch))
        for project in projects:
            origin = origins.pop(project, None) or download(project, job.progress)
            lay_out(project, origin, work / "sources" / project.name)
        return _compile(work, job)

    title = f"Building XNNPACK for {job.target}, once for this compiler"
    cached(place, title, fill, job.progress)
    # Someone who names an edited checkout must not get the cached build in silence.
    for project, origin in origins.items():
        if origin.is_dir():
            check(project, origin, origin)
    return place


def location(projects: Sequence[Project], target: str, tools: Toolchain) -> Path:
    key = fingerprint(
        [project.contents for project in projects],
        "".join(path.read_text(encoding="utf-8") for path in _recipe(target)),
        tools.prefix.packages if tools.prefix else _identify(tools.compiler),
    )
    return cache_dir() / "xnnpack" / f"{target}-{key[:12]}"


def _recipe(target: str) -> list[Path]:
    """The CMake project, then what it includes for this target."""
    return [RECIPE / "CMakeLists.txt", *RECIPE.glob(f"{target}.cmake")]


def _identify(compiler: Sequence[str]) -> list[str]:
    """The same for c++, g++ and a link to them, and another after an upgrade."""
    questions = (["--version"], ["-x", "c", "-dM", "-E", os.devnull])
    try:
        version, macros = (output_of([*compiler, *each], _environment()) for each in questions)
    except ProgramError as error:
        raise HostError(f"{compiler[0]} does not compile C. {error}", COMPILER_REMEDY) from None
    return [version.partition("\n")[0].partition(" ")[2], *sorted(macros.splitlines())]


def _environment() -> dict[str, str]:
    """Without the settings of one build, because the result serves every build."""
    kept = {
        name: value
        for name, value in os.environ.items()
        if not name.endswith("FLAGS") and not name.startswith(("CMAKE_", "DESTDIR"))
    }
    return kept | {"LC_ALL": "C.UTF-8"}


def _compile(work: Path, job: Preparation) -> Path:
    tools, tree = job.toolchain, work / "build"
    compiler = ";".join(tools.compiler)
    defines = {
        **tools.cmake_defines(job.target),
        # A C++ driver compiles C too, so there is no second compiler to find and to match.
        "CMAKE_C_COMPILER": f"{compiler};-x;c",
        "CMAKE_ASM_COMPILER": compiler,
        "CMAKE_TRY_COMPILE_TARGET_TYPE": "STATIC_LIBRARY",
        "CMAKE_BUILD_TYPE": "Release",
        "Python_EXECUTABLE": sys.executable,
        "SOURCES": work / "sources",
    }
    if included := _recipe(job.target)[1:]:  # CMake 3.25 takes one file, and no empty value.
        defines["CMAKE_PROJECT_xnnpack_sdk_INCLUDE"] = included[0]
    settings = [f"-D{name}={value}" for name, value in defines.items()]
    commands: list[list[str | Path]] = [
        [tools.cmake, "-G", "Ninja", "-S", RECIPE, "-B", tree, *settings],
        [tools.ninja, "-C", tree, "-j", str(job.jobs)],
        [tools.cmake, "--install", tree, "--prefix", work / "installed"],
    ]
    for command in commands:
        run_tool("Building XNNPACK", command, tree, job.progress, _environment())
    return work / "installed"
