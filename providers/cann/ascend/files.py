"""Looking at folders that may be missing, closed to this user, or full of broken links.

pathlib raises for a closed folder and for a loop of links; `os.path` answers "not there".
"""

import os
from collections.abc import Iterator
from pathlib import Path


def exists(path: Path) -> bool:
    return os.path.exists(path)  # noqa: PTH110


def is_dangling(path: Path) -> bool:
    return os.path.lexists(path) and not exists(path)


def resolve(path: Path) -> Path:
    return Path(os.path.realpath(path))


def children(folder: Path) -> list[Path]:
    try:
        return sorted(folder.iterdir())
    except OSError:
        return []


def files_below(folder: Path, above: tuple[Path, ...] = ()) -> Iterator[Path]:
    """Links are followed, but not round in a circle."""
    if (real := resolve(folder)) in above:
        return
    for path in children(folder):
        if os.path.isdir(path):  # noqa: PTH112
            yield from files_below(path, (*above, real))
        elif exists(path):
            yield path
