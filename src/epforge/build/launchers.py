"""Compiler caches, set up so that checkouts in different folders share their entries."""

import os
import shutil
from pathlib import Path

from epforge.base.errors import HostError, UsageError
from epforge.base.locations import SOURCE_ROOT
from epforge.build.paths import unusable_part

AUTO = "auto"
NONE = "none"


def launcher_command(name: str, tree: Path, compiler: str) -> list[str]:
    """What goes in front of each compiler command. `name` is the value of --launcher."""
    if name == NONE or (name == AUTO and os.environ.get("CMAKE_CXX_COMPILER_LAUNCHER")):
        return []
    candidates = ("ccache", "sccache") if name == AUTO else (name,)
    program = next(filter(None, map(shutil.which, candidates)), None)
    if program is None:
        if name == AUTO:
            return []
        raise HostError(
            f"--launcher names {name}, which was not found.", "Install it, or use --launcher none."
        )
    program = str(Path(program).absolute())
    for path in (program, compiler):
        # With an =, `env` takes the launcher for a setting, and a recent ccache the compiler.
        if part := "=" if "=" in path else unusable_part(path):
            if name == AUTO:
                return []
            raise UsageError(
                f"--launcher cannot work with the {part!r} in {path!r}.",
                "Use a folder without it, or --launcher none.",
            )
    # As part of the command, the settings also hold for `cmake --build`.
    unset = [f"{key}={value}" for key, value in _settings(tree).items() if key not in os.environ]
    return ["env", *unset, program]


def _settings(tree: Path) -> dict[str, str]:
    settings = {"CCACHE_COMPILERCHECK": "content"}
    # Below this folder, paths count as relative. The root would take in the system's headers too.
    base = os.path.commonpath([SOURCE_ROOT, tree])
    if base == os.sep:
        base = str(tree)
    # ccache expands a $, with no escape in older versions, and recent ones split at a colon.
    if "$" not in base and ":" not in base:
        settings["CCACHE_BASEDIR"] = base
    return settings
