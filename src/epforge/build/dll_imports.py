"""Judges the DLLs that a Windows library needs, by its table of imports."""

import re
from pathlib import Path

from epforge.base.errors import CheckError

_OF_MINGW = re.compile(r"lib(atomic|gcc_s|gomp|mcfgthread|quadmath|ssp|stdc\+\+|winpthread)[-_].*")
#: Those that every Windows 10 has.
_OF_WINDOWS = re.compile(
    r"(api-ms-win-.*|advapi32|bcrypt|cfgmgr32|crypt32|d3d1[12]|dbghelp|dxcore|dxgi|gdi32|kernel32"
    r"|msvcrt|ntdll|ole32|oleaut32|powrprof|psapi|setupapi|shell32|shlwapi|ucrtbase|user32|userenv"
    r"|version|winmm|ws2_32)\.dll"
)


def needed_dlls(library: Path) -> list[str]:
    """Those that it imports and that Windows lacks."""
    import lief  # Too slow for a build with nothing to do.

    binary = lief.PE.parse(library)
    if binary is None:
        raise CheckError(f"{library} is not a DLL.", "Run `epforge clean`, and build it again.")
    names = {str(entry.name).lower() for entry in binary.imports}
    return sorted(name for name in names if not _OF_WINDOWS.fullmatch(name))


def check_no_mingw_runtime(library: Path) -> None:
    if runtime := list(filter(_OF_MINGW.fullmatch, needed_dlls(library))):
        raise CheckError(
            f"{library} needs MinGW's {', '.join(runtime)}, which Windows does not have.",
            "Link such libraries statically, in the provider's CMakeLists.txt.",
        )
