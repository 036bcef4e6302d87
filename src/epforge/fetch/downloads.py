"""Fetches pinned conda packages into the cache: one process at a time, verified, all or nothing."""

import os
import re
import tempfile
import tomllib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from epforge.base.errors import CheckError, HostError, UsageError
from epforge.base.files import fingerprint, read_json, sha256
from epforge.base.locations import PACKAGE, cache_dir
from epforge.base.progress import Progress
from epforge.base.replacement import replacing, write_json

DEFAULT_CHANNEL = "conda-forge"
#: In what was fetched, the folder with the licences.
LICENSES = "licenses"

_RECEIPT = ".epforge-receipt.json"
_MIRROR_HINT = "Try again, or name a mirror of conda-forge with --conda-channel."


@dataclass(frozen=True)
class Package:
    #: Its path in the channel.
    file: str
    sha256: str

    @property
    def name(self) -> str:
        return PurePosixPath(self.file).name.rsplit("-", 2)[0]

    @property
    def version(self) -> str:
        return PurePosixPath(self.file).name.rsplit("-", 2)[1]


@dataclass(frozen=True)
class Pin(Package):
    #: The part of the package that is kept, besides its licences.
    folder: str

    @property
    def location(self) -> Path:
        return cache_dir() / "conda" / f"{PurePosixPath(self.file).stem}-{self.sha256[:12]}"


def read_pin(name: str) -> Pin:
    return Pin(**tomllib.loads((PACKAGE / "pins.toml").read_text(encoding="utf-8"))[name])


def fetch(pin: Pin, channel: str, progress: Progress) -> Path:
    """Return `pin.location`, after filling it from `channel` if need be."""

    def fill(scratch: Path) -> Path:
        contents = unpack(pin, channel, scratch / "contents")
        if (contents / "info/licenses").is_dir():
            (contents / "info/licenses").rename(contents / pin.folder / LICENSES)
        return contents / pin.folder

    return cached(pin.location, f"Downloading {PurePosixPath(pin.file).name}", fill, progress)


def cached(location: Path, title: str, fill: Callable[[Path], Path], progress: Progress) -> Path:
    """Return `location`. If it is not whole, `fill` makes its contents within a scratch folder."""
    if _is_intact(location):
        return location
    waiting = f"Waiting for another download of {location.name}"
    with replacing(location, lambda: progress.say(waiting)) as draft:
        if not _is_intact(location):
            (scratch := draft.with_name("scratch")).mkdir(exist_ok=True)
            with progress.step(title):
                fill(scratch).rename(draft)
            write_json(draft / _RECEIPT, _receipt(draft))
            _keep_additions(location, draft, progress)
    return location


def _keep_additions(location: Path, draft: Path, progress: Progress) -> None:
    """A folder with a file that the `draft` lacks may hold someone's work, and is moved aside."""
    if {file[:2] for file in _files(location)} - {file[:2] for file in _files(draft)}:
        kept = tempfile.mkdtemp(prefix=f"{location.name}.kept-", dir=location.parent)
        location.rename(kept)
        progress.say(f"{location} had files that epforge did not write. They are now in {kept}")


def _receipt(folder: Path) -> dict[str, str]:
    """Names and sizes show files that a cache cleaner took, at little cost to a build."""
    return {"files": fingerprint(_files(folder))}


def _files(folder: Path) -> list[tuple[str, str, int]]:
    """The place, the name and the size of each."""
    files = []
    for parent, folders, names in os.walk(folder):
        # Python writes these as it runs.
        folders[:] = [name for name in folders if name != "__pycache__"]
        place = os.path.relpath(parent, folder)
        files += [(place, n, os.lstat(f"{parent}/{n}").st_size) for n in names if n != _RECEIPT]
    return sorted(files)


def _is_intact(location: Path) -> bool:
    return read_json(location / _RECEIPT) == _receipt(location)


def unpack(package: Package, channel: str, folder: Path) -> Path:
    from rattler.package_streaming import extract

    archive = folder.with_name(PurePosixPath(package.file).name)
    download(package, channel, archive)
    extract(archive, folder)
    archive.unlink()
    return folder


def download(pin: Package, channel: str, archive: Path) -> None:
    from epforge.fetch.transfer import transfer  # Too slow for a build with nothing to do.

    url = channel_url(channel) + pin.file
    try:
        transfer(url, archive)
    except ConnectionError as error:
        raise HostError(without_secrets(f"Cannot download {url}: {error}"), _MIRROR_HINT) from None
    if (actual := sha256(archive)) != pin.sha256:
        raise CheckError(
            f"The download of {without_secrets(url)} is corrupt: its SHA-256 is {actual}, "
            f"not {pin.sha256}. It was discarded.",
            _MIRROR_HINT,
        )


def channel_url(channel: str) -> str:
    from rattler import Channel
    from rattler.exceptions import InvalidChannelError

    # rattler would take a bare relative path for a channel's name.
    if channel != DEFAULT_CHANNEL and Path(channel).is_dir():
        return Path(channel).resolve().as_uri() + "/"
    try:
        return Channel(channel).base_url
    except InvalidChannelError:
        raise UsageError(
            f"{without_secrets(channel)!r} is not a conda channel.",
            "Give --conda-channel the URL or the folder that holds linux-64/.",
        ) from None


def without_secrets(text: str) -> str:
    """Mirrors carry a password or a token in their URL, and messages end up in public logs."""
    return re.sub(r"(?<=/t/)[^/\s]+|(?<=://)[^/\s]+(?=@)", "***", text)
