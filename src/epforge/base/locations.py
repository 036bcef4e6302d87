"""Where epforge's own files are, and which platform this is."""

import argparse
import os
import sys
from pathlib import Path

from epforge.base.errors import UsageError

PACKAGE = Path(__file__).resolve().parents[1]

#: Holds CMakeLists.txt and the folders that it builds from. A wheel has them inside the package.
SOURCE_ROOT = PACKAGE / "source" if (PACKAGE / "source").is_dir() else PACKAGE.parents[1]


def host_platform() -> str:
    system = {"darwin": "macos"}.get(sys.platform, sys.platform)
    return f"{system}-{os.uname().machine.replace('arm64', 'aarch64')}"


def expand_home(text: str | Path) -> Path:
    """A shell leaves the ~ in --flag=~/folder alone."""
    try:
        return Path(text).expanduser()
    except RuntimeError:
        raise UsageError(f"The ~ in {text} names no user's home.", "Write the full path.") from None


def parse_path(text: str) -> Path:
    """The type of a flag that names a file or a folder."""
    # An unset shell variable would otherwise mean the current folder.
    if not text.strip():
        raise argparse.ArgumentTypeError("the path is empty")
    return expand_home(text)


def cache_dir() -> Path:
    if folder := os.environ.get("EPFORGE_CACHE_DIR"):
        return expand_home(folder).resolve()

    import platformdirs

    return platformdirs.user_cache_path("epforge")
