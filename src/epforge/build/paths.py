"""Which paths CMake and Ninja can be given."""

import re
from pathlib import Path

from epforge.base.errors import UsageError

# CMake's lists and quoting, or Ninja's files, give these a meaning that nothing escapes.
_UNUSABLE = re.compile(r'[;"\\|<>\x00-\x1f]|\$\(|\$[\w/.+-]*\{', re.ASCII)


def unusable_part(path: str) -> str | None:
    if found := _UNUSABLE.search(path):
        return found[0]
    # CMake splits a list only where it has seen as many of one bracket as of the other.
    if path.count("[") != path.count("]"):
        return max("[]", key=path.count)
    return None


def check_path(path: Path) -> None:
    if part := unusable_part(str(path)):
        raise UsageError(
            f"CMake and Ninja cannot work with the {part!r} in {str(path)!r}.",
            "Use a folder without it. Spaces and letters of any script are fine.",
        )
