"""Choosing one toolkit among those that a machine has."""

import argparse
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from epforge.sdk import EpforgeError, HostError, UsageError

from .files import children, exists, is_dangling
from .host import Host
from .toolkit import ARCHITECTURES, Toolkit, find_record, home_of, open_toolkit
from .versions import version_key

HOME_VARIABLES = ("ASCEND_HOME_PATH", "ASCEND_TOOLKIT_HOME")


@dataclass(frozen=True)
class Selection:
    toolkit: Toolkit | None
    #: The flag or variable that named it; empty if it was found in a usual prefix.
    named_by: str = ""
    #: What is wrong with the installs that were passed over.
    skipped: tuple[EpforgeError, ...] = ()


def select_toolkit(options: argparse.Namespace, host: Host) -> Selection:
    """The toolkit that was named, which must be sound, or else the first sound one installed."""
    if options.cann_home is not None:
        return _select_named("--cann-home", options.cann_home, host)
    for variable in HOME_VARIABLES:
        if value := host.environment.get(variable):
            try:
                return _select_named(variable, value, host)
            except EpforgeError as error:
                if options.cann_sdk != "stub":
                    raise
                # Asking for the stubs is the way past a stale variable.
                return Selection(None, skipped=(error,))

    skipped: list[HostError] = []
    for prefix in dict.fromkeys((host.user_prefix, host.system_prefix)):
        for folder in _installs_in(prefix, host.architecture):
            try:
                return Selection(open_toolkit(folder, host.architecture), skipped=tuple(skipped))
            except HostError as error:
                skipped.append(error)
    return Selection(None, skipped=tuple(skipped))


def _select_named(source: str, value: str, host: Host) -> Selection:
    if not value.strip():
        raise UsageError(f"{source} is empty.", "Give the folder of a CANN toolkit.")
    # A shell leaves the tilde of --cann-home=~/Ascend alone.
    folder = Path(os.path.expanduser(value)).absolute()  # noqa: PTH111
    install = next(_installs_in(folder, host.architecture), None)
    if install is None:
        raise UsageError(
            f"{source} names {folder}, which {_what_is_wrong(folder)}.",
            _suggestion(source, folder, host),
        )
    try:
        return Selection(open_toolkit(install, host.architecture), source)
    except HostError as error:
        raise HostError(f"{source} names a broken toolkit. {error.message}", error.hint) from error


def _installs_in(folder: Path, architecture: str) -> Iterator[Path]:
    """Homes, best first: the folder itself, the version that its links mark as current, the newest.

    `folder` is a home, a prefix, or a product's folder such as `ascend-toolkit`.
    """
    if _looks_installed(folder):
        yield folder
        return
    seen = set()
    for current, parents in (
        (("cann", "latest", "ascend-toolkit/latest"), (".", "ascend-toolkit")),
        (("nnae/latest",), ("nnae",)),
        (("nnrt/latest",), ("nnrt",)),
    ):
        marked = [folder / name for name in current if find_record(folder / name)]
        versions = [
            child
            for parent in parents
            for child in children(folder / parent)
            if _looks_installed(child)
        ]
        versions.sort(key=lambda child: _preference(child, architecture), reverse=True)
        for install in (*marked, *versions):
            home = home_of(install, architecture)
            if home not in seen:
                seen.add(home)
                yield home


def _looks_installed(folder: Path) -> bool:
    """True also of a damaged install, so that it is reported and not overlooked."""
    return find_record(folder) is not None or any(
        exists(folder / f"{name}-linux/include/acl/acl.h") for name in ARCHITECTURES
    )


def _preference(folder: Path, architecture: str) -> tuple[bool, list[tuple[int, int]]]:
    try:
        toolkit = open_toolkit(folder, architecture)
    except HostError:
        # It keeps the place that its name gives it, or an older version would quietly win.
        return True, version_key(folder.name.removeprefix("cann-"))
    return toolkit.architecture == architecture, version_key(toolkit.version)


def _what_is_wrong(folder: Path) -> str:
    if is_dangling(folder):
        return f"is a broken link to {folder.readlink()}"
    if not exists(folder):
        return "does not exist, or is closed to this user"
    if not folder.is_dir():
        return "is not a folder"
    if not os.access(folder, os.R_OK | os.X_OK):
        return "this user may not read"
    return "holds no CANN toolkit"


def _suggestion(source: str, folder: Path, host: Host) -> str:
    undo = "leave the flag out" if source.startswith("-") else f"unset {source}"
    for place in (*folder.parents[:2], host.user_prefix, host.system_prefix):
        if nearby := next(_installs_in(place, host.architecture), None):
            return f"There is a toolkit in {nearby}: pass that to --cann-home, or {undo}."
    return f"Name the Ascend prefix, ascend-toolkit, latest or a version's folder, or {undo}."
