"""Holds a release to the exports of an earlier one."""

import tempfile
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from epforge_symbols.diff import diff
from epforge_symbols.errors import SymbolsError

from epforge.base.errors import CheckError, UsageError
from epforge.base.progress import Progress
from epforge.base.targets import LINUX_TARGETS, WINDOWS, is_windows, machine_of
from epforge.build.providers import Provider
from epforge.fetch.sources import WINDOWS_TAG
from epforge.release.python_package import module_name
from epforge.runtime.libraries import file_name

_HINT = "Give --previous the folder that an earlier `epforge package` wrote."


def check_previous(
    folder: Path, providers: Sequence[Provider], progress: Progress, *, onnxifi: bool
) -> None:
    """A provider may be new, but a folder with none of them would make the check a sham."""
    found = {provider.name: _wheels(folder, provider) for provider in providers}
    if not any(found.values()):
        raise UsageError(f"{folder} has no wheel of {' or '.join(found)}.", _HINT)
    for name in (name for name, wheels in found.items() if not wheels):
        progress.say(f"{name} is not in the previous release, so it has no exports to keep")
    for provider in providers:
        backend = _member(provider, file_name(provider.name, "onnxifi"))
        for wheel in found[provider.name]:
            with _reading(wheel) as archive:
                if backend in archive.namelist() and not onnxifi:
                    raise CheckError(
                        f"{wheel} has {backend}, which this release would drop.", "Give --onnxifi."
                    )


def check_exports_kept(
    folder: Path, provider: Provider, target: str, libraries: Sequence[Path]
) -> None:
    """`libraries` are the new wheel's: the provider's own, and then any ONNXIFI backend."""
    wheels = _wheels(folder, provider)
    # For a new target, the exports of the others are what users have come to expect.
    same_target = [wheel for wheel in wheels if _target_of(wheel) == target]
    for wheel in same_target or wheels:
        with _reading(wheel) as archive, tempfile.TemporaryDirectory() as scratch:
            own, *backends = libraries
            kept = [each for each in backends if _member(provider, each.name) in archive.namelist()]
            # The library has another name in a wheel for another system.
            former = file_name(provider.name, provider.manifest.kind, _target_of(wheel))
            for name, library in [(former, own), *((each.name, each) for each in kept)]:
                old = archive.extract(_member(provider, name), scratch)
                changes = diff(Path(old), library)
                if is_windows(target):  # A plugin's functions are found by name, not by ordinal.
                    changes = replace(changes, moved=())
                if not changes.ok:
                    raise CheckError(
                        replace(changes, old=wheel, new=Path(library.name)).describe(),
                        "Nothing was released. Restore the exports in the provider's symbols.txt.",
                    )


@contextmanager
def _reading(wheel: Path) -> Iterator[zipfile.ZipFile]:
    try:
        with zipfile.ZipFile(wheel) as archive:
            yield archive
    except (zipfile.BadZipFile, KeyError, SymbolsError) as error:
        raise UsageError(f"Cannot read the library in {wheel}: {error}", _HINT) from error


def _target_of(wheel: Path) -> str:
    targets = {machine_of(target): target for target in LINUX_TARGETS} | {WINDOWS_TAG: WINDOWS}
    return next((target for tag, target in targets.items() if wheel.stem.endswith(tag)), "")


def _member(provider: Provider, file: str) -> str:
    return f"{module_name(provider)}/{file}"


def _wheels(folder: Path, provider: Provider) -> list[Path]:
    return sorted(folder.glob(f"{module_name(provider)}-*.whl"))
