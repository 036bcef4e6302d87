"""Finds the providers that the changes since a commit can affect."""

import os
from collections.abc import Collection, Iterable, Iterator, Mapping
from pathlib import Path

from epforge.base.git import Repository
from epforge.base.locations import SOURCE_ROOT
from epforge.build.manifest import FILE_NAME
from epforge.build.providers import LOCAL_FOLDER, Provider

#: The parts of epforge's checkout that build or test every provider.
_OF_EPFORGE = (
    *("CMakeLists.txt", "LICENSE", "clients", "cmake", "examples", "providers", "src", "tools"),
    *(".ci", ".github", "nox", "noxfile.py", "pyproject.toml", "tests"),
)
#: A provider in these is a template or a fixture, which the tests of every provider may use.
_WITH_SAMPLES = frozenset(SOURCE_ROOT / name for name in ("examples", "src", "tests"))
#: Beside a team's ./providers: what its providers share, and where it may pin epforge.
_OF_A_PROJECT = (
    *("cmake", "providers", "src/epforge"),
    *("pyproject.toml", "requirements.txt", "poetry.lock", "uv.lock"),
)


def find_affected(
    available: Mapping[str, Provider], revision: str, inputs: Iterable[Path] = ()
) -> dict[str, str]:
    """For the name of each affected provider, one reason. All providers depend on `inputs`."""
    repository = Repository.here()
    # Loading a provider's sdk.py writes these, and not every repository ignores them.
    changed = sorted(
        path for path in repository.changed_since(revision) if "__pycache__" not in path.parts
    )
    tracked = repository.tracked(FILE_NAME)
    folders = {path.parent for path in (*tracked, *changed) if path.name == FILE_NAME}
    taken = folders | {place for each in available.values() for place in _own_places(each)}
    taken = {place for place in taken if _WITH_SAMPLES.isdisjoint(place.parents)}
    taken |= {place for each in available.values() for place in _own_tests(each)}
    # A provider's files are its own, even if it is gone or was not asked for.
    common = [path for path in changed if taken.isdisjoint([path, *path.parents])]
    common = [path for path in common if not _is_prose(path)]
    given = [path.resolve() for path in inputs]

    reasons = {}
    for name, provider in available.items():
        own, shared = [*_own_places(provider), *_own_tests(provider)], _shared_places(provider)
        own += [*_link_targets(own, repository.root), *given]
        own += _link_targets(shared, repository.root, taken)
        if cause := _first_in(changed, own) or _first_in(common, shared):
            reasons[name] = f"{cause.relative_to(repository.root)} has changed"
        elif provider.directory.resolve() not in folders:
            reasons[name] = f"the repository does not track {provider.directory}"
    return reasons


def _own_places(provider: Provider) -> list[Path]:
    return [provider.directory, provider.directory.resolve()]


def _own_tests(provider: Provider) -> list[Path]:
    is_ours = provider.directory.parent == SOURCE_ROOT / LOCAL_FOLDER
    return [SOURCE_ROOT / "tests" / provider.name] if is_ours else []


def _is_prose(path: Path) -> bool:
    return path.suffix == ".md" and _WITH_SAMPLES.isdisjoint(path.parents)


def _shared_places(provider: Provider) -> list[Path]:
    places = [SOURCE_ROOT / name for name in _OF_EPFORGE]
    if provider.directory.parent.name == LOCAL_FOLDER.name:
        places += [provider.directory.parents[1] / name for name in _OF_A_PROJECT]
    return places


def _link_targets(
    places: Iterable[Path], root: Path, left_out: Collection[Path] = ()
) -> Iterator[Path]:
    """Where the links in `places` lead, and those that are there. A target may be gone."""
    pending, seen = list(places), set(left_out)
    while pending:
        if (path := pending.pop()) in seen:
            continue
        seen.add(path)
        if path.is_symlink():
            # The first step may be a link too. Unlike `resolve`, `realpath` survives a loop.
            step = os.path.normpath(path.parent.resolve() / path.readlink())
            targets = [Path(step), Path(os.path.realpath(path))]
            yield from targets
            pending += targets
        elif path.is_relative_to(root) and path.is_dir():
            pending += path.glob("*")


def _first_in(paths: Iterable[Path], places: Collection[Path]) -> Path | None:
    """A path above a place counts too, because git names only the top of a submodule."""
    above = {parent for place in places for parent in place.parents}
    within = set(places)
    return next(
        (path for path in paths if path in above or not within.isdisjoint([path, *path.parents])),
        None,
    )
