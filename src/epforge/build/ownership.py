"""Tells the files that builds wrote into a tree from those that someone else put there."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from epforge.base.errors import UsageError
from epforge.base.files import read_json
from epforge.base.outputs import Results
from epforge.base.replacement import write_json
from epforge.build.tree import MARKER, BuildTree
from epforge.sdk.ninja import ninja_records

#: Has "built" after a build, and "foreign" while one runs or after one was killed.
_LEDGER = "files.json"

#: At the top of a tree, these are also written when no build is running, or by CMake run by hand.
_RESERVED = {
    MARKER,
    ".epforge",
    "report.json",
    "build.log",
    "package.log",
    "smoke.log",
    "tests.log",
}
_RESERVED |= {".ninja_deps", ".ninja_log", "CMakeCache.txt", "CMakeFiles", "build.ninja"}
#: What else a build makes at the top of a tree.
_LAYOUT = {"cmake_install.cmake", "compile_commands.json", "kept.inc", "report.stamp"}
_LAYOUT |= {"compiler-headers", "emulator", "exports", "lib", "nvidia", "providers", "release"}


@contextmanager
def recording(tree: BuildTree) -> Iterator[None]:
    """Note the files that appear during the block, in the places where a build writes."""
    foreign = _sort_files(tree)[1]
    write_json(tree.state(_LEDGER), {"foreign": sorted(foreign)})
    try:
        yield
    finally:
        with suppress(OSError):  # On a full disk, the build's own error says more.
            built = filter(_is_in_layout, _files(tree.root) - foreign)
            write_json(tree.state(_LEDGER), {"built": sorted(built)})


def built_files(tree: BuildTree) -> list[Path]:
    return [tree.root / name for name in _sort_files(tree)[0]] if tree.is_marked() else []


def check_outside(tree: BuildTree, inputs: Iterable[Path | None]) -> None:
    """Refuse a file or a folder that lies where a build writes."""
    for path in filter(None, inputs):
        if any(path.resolve().is_relative_to(tree.root / name) for name in _LAYOUT | _RESERVED):
            raise UsageError(
                f"The input {path} lies where a build in {tree.root} writes.",
                "Move it, or give --build-dir another folder.",
            )


def discard(tree: BuildTree, folder: Path) -> None:
    """Remove what builds wrote below a folder of a claimed tree."""
    for path in built_files(tree):
        if path.is_relative_to(folder):
            path.unlink()
    _prune(folder)


def remove_tree(tree: BuildTree) -> list[Path]:
    """Remove a claimed tree, but for the files that epforge did not write, which are returned."""
    own, kept = removal(tree)
    ledger, marker = tree.state(_LEDGER), tree.root / MARKER
    # So that a half-removed tree is still sound, what vouches for the libraries goes first, and
    # what tells whose the files are goes last.
    places = {tree.report: -2, tree.root / ".ninja_log": 1}
    own.sort(key=lambda path: places.get(path, -(path.parent == ledger.parent)))
    for path in own:
        if path not in (ledger, marker):
            path.unlink()
    if kept:  # With its marker, the folder can be built in again.
        for name in (*_LAYOUT, "CMakeFiles"):
            _prune(tree.root / name)
        write_json(ledger, {"built": []})
        return kept
    ledger.unlink(missing_ok=True)
    for path in tree.root.iterdir():
        _prune(path)
    marker.unlink()
    with suppress(OSError):  # A mount point stays, and so does a tree that was just claimed.
        tree.root.rmdir()
    return []


def removal(tree: BuildTree) -> tuple[list[Path], list[Path]]:
    """What `remove_tree` would remove, and what it would keep."""
    own, foreign = ({tree.root / name for name in names} for names in _sort_files(tree))
    for results in filter(None, map(Results.with_receipt, foreign)):
        own.update([results.receipt, *results.earlier()])
    # Links alone hold nothing to keep the tree for. What they lead to stays.
    if all(path.is_symlink() for path in foreign - own):
        own |= foreign
    return sorted(own), sorted(foreign - own)


def _prune(folder: Path) -> None:
    """Remove the folders that have no file, `folder` among them."""
    for parent, _, _ in () if folder.is_symlink() else os.walk(folder, topdown=False):
        with suppress(OSError):
            Path(parent).rmdir()


def _sort_files(tree: BuildTree) -> tuple[set[str], set[str]]:
    """Those that builds wrote, and the others."""
    present, ledger = _files(tree.root), read_json(tree.state(_LEDGER))
    if "built" in ledger:
        foreign = present.difference(ledger["built"])
    else:  # The last build was killed, or its epforge kept no ledger.
        foreign = {name for name in present if not _is_in_layout(name)}
        foreign |= present.intersection(ledger.get("foreign", ()))
    foreign = {name for name in foreign if not _is_reserved(name)}
    if foreign:  # Someone may have run `cmake --build`.
        made = ninja_records(tree.root)
        foreign = {name for name in foreign if tree.root / name not in made}
    return present - foreign, foreign


def _is_in_layout(name: str) -> bool:
    return name.partition("/")[0] in _LAYOUT


def _is_reserved(name: str) -> bool:
    top, *rest = name.split("/")
    return top in _RESERVED or (top in _LAYOUT and "CMakeFiles" in rest)


def _files(folder: Path | str, prefix: str = "") -> set[str]:
    """All that is no folder, by its path from `folder`. A link is not followed."""
    names = set()
    # A build that is running may remove a folder.
    with suppress(FileNotFoundError), os.scandir(folder) as entries:
        for entry in entries:
            if entry.is_dir(follow_symlinks=False):
                names |= _files(entry.path, f"{prefix}{entry.name}/")
            else:
                names.add(prefix + entry.name)
    return names
