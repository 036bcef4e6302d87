"""Builds the pinned XNNPACK to link against. The provider runs on this machine's processor."""

import argparse
import shutil
from pathlib import Path

from epforge.sdk import (
    Check,
    EpforgeError,
    Ingredient,
    Preparation,
    Prepared,
    Progress,
    Runtime,
    Sdk,
    Sources,
    UsageError,
    cache_dir,
    find_toolchain,
    host_platform,
    parse_path,
    processor_name,
)

from .upstream.build import build, location
from .upstream.download import debian_mirrors, download
from .upstream.projects import PROJECTS, XNNPACK, Project
from .upstream.trees import check, find_in


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument_group("XNNPACK").add_argument(
        "--xnnpack-source",
        type=parse_path,
        metavar="DIR",
        help="a checkout of the pinned XNNPACK, or a folder with it and with cpuinfo, pthreadpool "
        "and FXdiv (default: download them)",
    )


def find_sdk(options: argparse.Namespace) -> Sdk:
    _given_sources(options)
    needs = f"XNNPACK, which is compiled once for each compiler and kept in {cache_dir()}/xnnpack"
    return Sdk("source", version=XNNPACK.version, needs=needs)


def prepare_sdk(options: argparse.Namespace, sdk: Sdk, job: Preparation) -> Prepared:
    given = _given_sources(options)
    if job.bundled:
        given = _bundled_sources(job.bundled) | given
    home = build(PROJECTS, given, job)
    ingredients = tuple(
        Ingredient(each.name, each.version, each.license, home / "licenses" / each.name / "LICENSE")
        for each in PROJECTS
    )
    return Prepared(home, {"EPFORGE_XNNPACK_SDK_DIR": str(home)}, ingredients)


def gather_sdk(folder: Path, target: str, sources: Sources, progress: Progress) -> None:
    for project in PROJECTS:
        archive = download(project, progress)
        shutil.copyfile(archive, folder / archive.name)


def find_runtime(options: argparse.Namespace, sdk: Sdk, build_dir: Path) -> Runtime:
    return Runtime("hardware", processor_name())


def find_foreign_runtime(options: argparse.Namespace, sdk: Sdk, build_dir: Path) -> Runtime:
    return Runtime("emulated", "The CPU")


def diagnose(options: argparse.Namespace) -> list[Check]:
    try:
        library = _examine_library(options)
    except EpforgeError as error:
        library = Check("XNNPACK", "failed", error.message, error.hint)
    return [library, Check("Processor", "ok", processor_name())]


def _examine_library(options: argparse.Namespace) -> Check:
    given = _given_sources(options)
    for project, origin in given.items():
        if origin.is_dir():
            check(project, origin, origin)
    built = location(PROJECTS, host_platform(), find_toolchain())
    if built.is_dir():
        return Check("XNNPACK", "ok", f"{XNNPACK.version}, built in {built}")
    if len(given) == len(PROJECTS):
        route = str(options.xnnpack_source)
    elif debian_mirrors():
        route = "this host's Debian mirror"
    elif shutil.which("git"):
        route = "its git repository"
    else:
        return Check(
            "XNNPACK",
            "failed",
            "There is neither a Debian mirror nor git to download its sources with.",
            "Install git, or use --xnnpack-source or --offline.",
        )
    return Check("XNNPACK", "ok", f"{XNNPACK.version}: the first build compiles it, from {route}")


def _given_sources(options: argparse.Namespace) -> dict[Project, Path]:
    return find_in(options.xnnpack_source, PROJECTS) if options.xnnpack_source else {}


def _bundled_sources(folder: Path) -> dict[Project, Path]:
    found = {
        each: path for each in PROJECTS for path in folder.glob(f"{each.name}*{each.version}*")
    }
    if missing := [each.name for each in PROJECTS if each not in found]:
        raise UsageError(
            f"{folder} lacks the pinned sources of {', '.join(missing)}.",
            "Make a new bundle with this epforge's `fetch`.",
        )
    return found
