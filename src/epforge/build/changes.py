"""Finds the providers that the changes since a commit can affect."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from pathlib import Path

from epforge.base.git import Repository
from epforge.base.locations import SOURCE_ROOT
from epforge.build.manifest import FILE_NAME
from epforge.build.providers import LOCAL_FOLDER, Provider

#: The parts of epforge's checkout that build or test every provider.
_OF_EPFORGE = (
    *("CMakeLists.txt", "LICENSE", "clients", "cmake", "providers", "src", "tools"),
    *(".ci", ".github", "nox", "noxfile.py", "pyproject.toml", "tests"),
)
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
    # A provider's files are its own, even if it is gone or was not asked for.
    common = [path for path in changed if taken.isdisjoint([path, *path.parents])]
    common = [path for path in common if path.suffix != ".md"]
    given = [path.resolve() for path in inputs]

    reasons = {}
    for name, provider in available.items():
        own = [*_own_places(provider), *_link_targets(provider.directory), *given]
        if cause := _first_in(changed, own) or _first_in(common, _shared_places(provider)):
            reasons[name] = f"{cause.relative_to(repository.root)} has changed"
        elif provider.directory.resolve() not in folders:
            reasons[name] = f"the repository does not track {provider.directory}"
    return reasons


def _own_places(provider: Provider) -> list[Path]:
    places = [provider.directory, provider.directory.resolve()]
    if provider.directory.parent == SOURCE_ROOT / LOCAL_FOLDER:
        places.append(SOURCE_ROOT / "tests" / provider.name)
    return places


def _shared_places(provider: Provider) -> list[Path]:
    places = [SOURCE_ROOT / name for name in _OF_EPFORGE]
    if provider.directory.parent.name == LOCAL_FOLDER.name:
        places += [provider.directory.parents[1] / name for name in _OF_A_PROJECT]
    return places


def _link_targets(folder: Path) -> Iterator[Path]:
    return (path.resolve() for path in folder.rglob("*") if path.is_symlink() and path.exists())


def _first_in(paths: Iterable[Path], places: Collection[Path]) -> Path | None:
    """A path above a place counts too, because git names only the top of a submodule."""
    above = {parent for place in places for parent in place.parents}
    within = set(places)
    return next(
        (path for path in paths if path in above or not within.isdisjoint([path, *path.parents])),
        None,
    )
