"""Tarballs whose bytes depend on their contents alone."""

import gzip
import os
import tarfile
from pathlib import Path

from epforge.base.errors import UsageError

# The first day that a zip file can state, in every time zone.
_DEFAULT_DATE = 315619200


def release_date() -> int:
    """The date of every file in a release."""
    text = os.environ.get("SOURCE_DATE_EPOCH", "").strip() or str(_DEFAULT_DATE)
    if not text.isdecimal() or int(text) >= 2**32:
        raise UsageError(
            f"SOURCE_DATE_EPOCH is {text!r}, not a number of seconds since 1970.",
            "Mend it or unset it.",
        )
    return int(text)


def write_tarball(folder: Path, archive: Path) -> Path:
    """The contents of `folder` go under one folder that is named as the archive is."""
    date = release_date()

    def normalised(member: tarfile.TarInfo) -> tarfile.TarInfo:
        member.mode = 0o755 if member.isdir() or member.name.endswith((".so", ".dll")) else 0o644
        member.mtime = date
        member.uid = member.gid = 0
        member.uname = member.gname = ""
        return member

    with (
        gzip.GzipFile(archive, "wb", mtime=date) as compressed,
        tarfile.open(fileobj=compressed, mode="w") as tar,
    ):
        tar.add(folder, archive.name.removesuffix(".tar.gz"), filter=normalised)
    return archive
