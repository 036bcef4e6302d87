"""Lays out the sources for a build, wherever they came from, and checks that they are the pins."""

import lzma
import tarfile
import zlib
from collections.abc import Iterable
from pathlib import Path

from epforge.sdk import UsageError

from .projects import XNNPACK, Project, digest, source_files


def find_in(folder: Path, projects: Iterable[Project]) -> dict[Project, Path]:
    """The checkouts and archives that a user's folder has. It may itself be XNNPACK's checkout."""
    if not folder.is_dir():
        raise UsageError(f"{folder} is not a folder.", _what_to_give())
    if (folder / "include/xnnpack.h").is_file():
        return {project: folder for project in projects if project.name == XNNPACK.name}
    found = {}
    for project in projects:
        named = (p for p in sorted(folder.iterdir()) if p.name.lower().startswith(project.name))
        usable = [p for p in named if (p / "CMakeLists.txt").is_file() or _is_archive(p)]
        if len(usable) > 1:
            raise UsageError(
                f"{folder} has {project.name} twice: {usable[0].name} and {usable[1].name}.",
                f"Keep the one that is commit {project.commit}.",
            )
        if usable:
            found[project] = usable[0]
    if not found:
        raise UsageError(f"{folder} does not have the sources of XNNPACK.", _what_to_give())
    return found


def _is_archive(path: Path) -> bool:
    return path.name.endswith((".tar.gz", ".tar.xz")) and ".debian." not in path.name


def _what_to_give() -> str:
    return (
        f"Give --xnnpack-source a checkout of XNNPACK at commit {XNNPACK.commit}, or the folder "
        "that holds it."
    )


def lay_out(project: Project, origin: Path, target: Path) -> None:
    """Copy what the build reads, and nothing else, from a checkout or an archive to `target`."""
    for name, text in source_files(project, origin) if origin.is_dir() else _read(project, origin):
        (target / name).parent.mkdir(parents=True, exist_ok=True)
        (target / name).write_bytes(text)
    check(project, target, origin)


def check(project: Project, tree: Path, origin: Path) -> None:
    if digest(project, tree) != project.contents:
        raise UsageError(
            f"{origin} is not {project.name} at commit {project.commit[:7]}: it is another "
            "revision, or its files were changed.",
            f"Use a clean checkout of {project.commit} from {project.repository}. The provider "
            "calls XNNPACK's internal functions, so no other will do.",
        )


def _read(project: Project, archive: Path) -> Iterable[tuple[str, bytes]]:
    wanted = tuple(f"{part}/" for part in project.parts)
    try:
        with tarfile.open(archive) as tar:
            for member in tar:
                name = member.name.removeprefix("./")
                if name.lower().startswith(project.name):  # Some archives have a top folder.
                    name = name.partition("/")[2]
                if member.isfile() and f"{name}/".startswith(wanted) and "/." not in name:
                    file = tar.extractfile(member)
                    assert file is not None
                    yield name, file.read()
    except (tarfile.TarError, EOFError, lzma.LZMAError, zlib.error):
        raise UsageError(f"{archive} is damaged.", "Get it again.") from None
