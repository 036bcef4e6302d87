"""Runs conda-forge's Python for Windows under this host's Wine."""

import os
import re
import shutil
import sys
from dataclasses import dataclass
from pathlib import Path

from epforge.base.errors import HostError
from epforge.base.files import fingerprint, locked
from epforge.base.locations import cache_dir
from epforge.base.programs import ProgramError, output_of, run
from epforge.base.progress import Progress
from epforge.base.targets import WINDOWS
from epforge.fetch.prefixes import install, read_lock
from epforge.fetch.sources import Sources

WINE_REMEDY = "Install Wine 8 or later, such as with `apt install wine wine64`."

_OLDEST_WINE = 8
_SETUP_SECONDS = 600
# Wine is to download no Mono or Gecko, add nothing to the desktop's menus, start no debugger after
# a crash, and leave the host's USB devices alone.
_DISABLED = (
    *("mscoree", "mshtml", "winemenubuilder.exe", "winedbg.exe"),
    *("winebus.sys", "wineusb.sys"),
)
_SETTINGS = {
    "WINEARCH": "win64",
    "WINEDEBUG": "-all",
    # Wine 8 lacks functions of the C runtime that NumPy calls. Microsoft's own lies beside Python.
    "WINEDLLOVERRIDES": f"{','.join(_DISABLED)}=d;ucrtbase=n,b",
    "DISPLAY": "",
    "WAYLAND_DISPLAY": "",
    # Wine reads the names of files in the locale's encoding.
    "LC_ALL": "C.UTF-8",
}


@dataclass(frozen=True)
class Wine:
    program: str
    version: str


def find_wine() -> Wine:
    program = shutil.which("wine")
    if program is None:
        raise HostError("Wine was not found, so nothing can run a Windows library.", WINE_REMEDY)
    try:
        answer = output_of([program, "--version"], os.environ | _SETTINGS)
    except ProgramError as error:
        raise HostError(f"{program} does not run: {error}", WINE_REMEDY) from None
    version = re.search(r"wine-((\d+)[\w.-]*)", answer)
    if version is None or int(version[2]) < _OLDEST_WINE:
        raise HostError(f"{program} is not Wine {_OLDEST_WINE} or later.", WINE_REMEDY)
    return Wine(program, version[1])


def under_wine(sources: Sources, progress: Progress) -> tuple[list[str], dict[str, str]]:
    """The command that stands for `python`, and the variables that it needs."""
    wine, guest = find_wine(), read_lock(f"guest-{WINDOWS}")
    assert guest is not None
    python = install(guest, sources, progress)
    # A Windows of our own: the user's ~/.wine is neither read nor changed.
    folder = cache_dir() / "wine" / f"{wine.version}-{fingerprint(wine.program)[:12]}"
    variables = _SETTINGS | {"WINEPREFIX": str(folder / "prefix"), "HOME": str(folder)}
    _set_up(wine, folder, variables, progress)
    starter = Path(__file__).with_name("wine_child.py")
    command = [sys.executable, "-I", str(starter), wine.program, str(python / "python.exe")]
    return command, variables


def _set_up(wine: Wine, folder: Path, variables: dict[str, str], progress: Progress) -> None:
    ready = folder / "prefix/.epforge-ready"
    folder.mkdir(parents=True, exist_ok=True)
    with locked(folder / "lock", lambda: progress.say("Waiting for another set-up of Wine")):
        if ready.exists():
            return
        with progress.step(f"Setting up Wine {wine.version}"):
            # --update completes what a killed run left. ONNX Runtime needs Windows 10.
            for words in (["wineboot", "--update"], ["winecfg", "-v", "win10"]):
                done = run([wine.program, *words], os.environ | variables, _SETUP_SECONDS)
                if done.status != 0:
                    raise HostError(f"Wine cannot set up {folder}: {done.complaint}", WINE_REMEDY)
        ready.touch()
