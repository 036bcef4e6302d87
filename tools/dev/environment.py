"""The one virtual environment of a checkout, filled from pyproject.toml as sessions need it.

It uses only the standard library, because it runs before anything is installed.
"""

import fcntl
import itertools
import json
import os
import re
import sys
import tomllib
from collections.abc import Sequence
from pathlib import Path
from typing import IO, Any, NoReturn

ROOT = Path(__file__).resolve().parents[2]
FOLDER = ROOT / ".nox/env"
PYTHON = FOLDER / "bin/python"

#: Says what is installed. It is absent while that changes, so a killed install is never trusted.
_RECEIPT = FOLDER / "installed.json"
_SOURCE_FOLDERS = ("src", "tools/symbols")
_HOST_LACKS_SOMETHING = 3


def named_bundle(words: Sequence[str], folder: Path) -> Path | None:
    """What --offline names in a command line that was typed in `folder`."""
    flat = [part for word in words for part in re.split(r"(?<=^--offline)=", word)]
    named = [value for flag, value in itertools.pairwise(flat) if flag == "--offline" and value]
    return folder / os.path.expanduser(named[-1]) if named else None  # noqa: PTH111


def ensure(*groups: str, bundle: Path | None = None) -> Path:
    """Return a Python that has `groups`: dependency groups, or "project" for epforge's own."""
    pins = _read_pins()
    if _installed(pins).keys() >= set(groups):
        return PYTHON
    try:
        FOLDER.parent.mkdir(exist_ok=True)
        with (FOLDER.parent / "env.lock").open("a") as lock:
            _acquire(lock)
            _install(groups, pins, lock, bundle)
    except OSError as error:
        _fail(f"Cannot set up {FOLDER}: {error}", "Check its permissions and the room on its disk.")
    except KeyboardInterrupt:
        sys.exit(130)
    return PYTHON


def _read_pins() -> dict[str, list[str]]:
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8-sig"))
    own = project["project"]
    extras = own.get("optional-dependencies", {})
    return {"project": own["dependencies"], **extras, **project["dependency-groups"]}


def _installed(pins: dict[str, list[str]]) -> dict[str, list[str]]:
    """The groups that are installed. If anything is out of date, none counts."""
    try:
        receipt: dict[str, Any] = json.loads(_RECEIPT.read_bytes())
    except (OSError, ValueError):
        return {}
    groups: dict[str, list[str]] = receipt.pop("groups")
    same_pins = all(pins.get(group) == installed for group, installed in groups.items())
    named = os.environ.get("EPFORGE_PYTHON")
    same_python = not named or receipt["named_python"] == named
    # A virtual environment does not survive a move, or a change of the Python behind it.
    same_place = receipt["root"] == str(ROOT) and receipt["python"] == os.path.realpath(PYTHON)
    return groups if same_pins and same_python and same_place and PYTHON.exists() else {}


def _acquire(lock: IO[str]) -> None:
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        _say(f"Waiting for another run to set up {FOLDER}")
        fcntl.flock(lock, fcntl.LOCK_EX)


def _install(
    groups: tuple[str, ...], pins: dict[str, list[str]], lock: IO[str], bundle: Path | None
) -> None:
    installed = _installed(pins)
    missing = [group for group in groups if group not in installed]
    if not missing:
        return
    source = _offline_arguments(bundle) if bundle else []
    if installed:
        receipt = json.loads(_RECEIPT.read_bytes())
        _RECEIPT.unlink()
    else:
        # The nox that is running may be this environment's, and must still be there afterwards.
        missing = sorted({"nox", *missing})
        _RECEIPT.unlink(missing_ok=True)
        receipt = _create(lock)

    _say(f"Installing the packages for {', '.join(missing)} in {FOLDER}")
    installed |= {group: pins[group] for group in missing}
    requirements = [requirement for group in installed.values() for requirement in group]
    pip = [PYTHON, "-I", "-m", "pip", "install", "--quiet", "--disable-pip-version-check"]
    if _run([*pip, *source, *requirements], lock) != 0:
        online_hint = "Check the network, and the index in `pip config`."
        offline_hint = "Make a new bundle with `./nox -s fetch` in a checkout of this version."
        _fail("pip failed, as it says above.", offline_hint if bundle else online_hint)
    draft = _RECEIPT.with_suffix(".draft")
    draft.write_text(json.dumps(receipt | {"groups": installed}), encoding="utf-8")
    draft.replace(_RECEIPT)


def _offline_arguments(folder: Path) -> list[str]:
    """pip's arguments for a bundle, after checking it."""
    sys.path.insert(0, str(ROOT / "src"))
    from epforge.base.errors import EpforgeError
    from epforge.base.locations import host_platform
    from epforge.fetch.bundle import open_bundle

    try:
        bundle = open_bundle(folder)
        bundle.require(host=host_platform())
        bundle.require_python("{}.{}".format(*sys.version_info))
    except EpforgeError as error:
        _fail(error.message, error.hint, error.exit_status)
    return bundle.pip_arguments()


def _create(lock: IO[str]) -> dict[str, str | None]:
    if os.pathsep in str(FOLDER):
        _fail(
            f"Python cannot create a virtual environment with the {os.pathsep!r} in {ROOT}.",
            "Move the checkout to a folder without it.",
        )
    _say(f"Creating {FOLDER}")
    # This Python may be the link in the environment that is about to be emptied.
    base = os.path.realpath(sys.executable)
    if _run([base, "-I", "-m", "venv", "--clear", FOLDER], lock) != 0:
        _fail(
            f"{base} cannot create a virtual environment.",
            "Install its venv module (`apt install python3-venv`), or name another Python in "
            "EPFORGE_PYTHON.",
        )
    # Simpler than an editable install, and with no import hook to slow every start.
    for packages in FOLDER.glob("lib/python*/site-packages"):
        lines = (os.path.relpath(ROOT / folder, packages) for folder in _SOURCE_FOLDERS)
        (packages / "epforge.pth").write_text("\n".join(lines) + "\n", encoding="ascii")
    return {"root": str(ROOT), "python": base, "named_python": os.environ.get("EPFORGE_PYTHON")}


def _run(command: list[Any], lock: IO[str]) -> int:
    import subprocess  # Most runs install nothing.

    # The child holds the lock too: if it outlives us, the next run waits for it.
    return subprocess.call(command, stdout=sys.stderr, pass_fds=[lock.fileno()])


def _say(line: str) -> None:
    print(f"nox > {line}", file=sys.stderr, flush=True)


def _fail(message: str, hint: str, status: int = _HOST_LACKS_SOMETHING) -> NoReturn:
    print(f"nox: error: {message}\n{hint}", file=sys.stderr)
    sys.exit(status)
