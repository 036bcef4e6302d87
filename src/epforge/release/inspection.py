"""Judges a wheel by what is in it, and not by the flags that made it."""

import json
import os
import re
import sys
import zipfile
from collections.abc import Iterable, Sequence
from pathlib import Path

import lief

from epforge.base.errors import CheckError
from epforge.base.programs import run
from epforge.base.targets import is_windows
from epforge.build.dll_imports import needed_dlls
from epforge.release.builder import MANYLINUX, platform_tag

_HINT = "Nothing was released. The cause is likely in the provider's CMakeLists.txt."


def check_wheel(
    wheel: Path, libraries: Sequence[Path], target: str, build_paths: Iterable[Path]
) -> None:
    """`libraries` are the wheel's own, as installed."""
    problems = list(_check_contents(wheel, libraries, build_paths))
    for library in libraries:
        problems += _check_dll(library) if is_windows(target) else _check_library(library)
    if not wheel.name.endswith(f"-py3-none-{platform_tag(target)}.whl"):
        problems.append(f"its tag is not py3-none-{platform_tag(target)}")
    if not problems and not is_windows(target):
        problems += _ask_auditwheel(wheel)
    if problems:
        raise CheckError(f"{wheel.name} is not portable: {'; '.join(problems)}.", _HINT)


def build_id(library: Path) -> str:
    if library.suffix == ".dll":
        if record := _parse_dll(library).codeview_pdb:
            return record.guid.replace("-", "").lower()
    elif note := _parse(library).get(lief.ELF.Note.TYPE.GNU_BUILD_ID):
        return bytes(note.description).hex()
    raise CheckError(f"{library.name} has no build ID to find its debug symbols by.", _HINT)


def _parse_dll(library: Path) -> lief.PE.Binary:
    binary = lief.PE.parse(library)
    if binary is None:
        raise CheckError(f"{library} is not a DLL.", _HINT)
    return binary


def _parse(library: Path) -> lief.ELF.Binary:
    binary = lief.ELF.parse(str(library))
    if binary is None:
        raise CheckError(f"{library} is not an ELF library.", _HINT)
    return binary


def _check_contents(
    wheel: Path, libraries: Sequence[Path], build_paths: Iterable[Path]
) -> Iterable[str]:
    own = [f"{library.parent.name}/{library.name}" for library in libraries]
    with zipfile.ZipFile(wheel) as archive:
        contents = {name: archive.read(name) for name in archive.namelist()}
    for name, data in contents.items():
        if data.startswith((b"\x7fELF", b"MZ\x90\0")) and name not in own:
            yield f"it has another binary, {name}"
    for path in build_paths:
        for name, data in contents.items():
            if os.fsencode(f"{path}/") in data:
                yield f"{name} has the build path {path}"


def _check_library(library: Path) -> Iterable[str]:
    binary = _parse(library)
    if binary.has_section(".symtab") or binary.has_section(".debug_info"):
        yield "its library is not stripped"
    for entry in binary.dynamic_entries:
        if isinstance(entry, lief.ELF.DynamicEntryRpath | lief.ELF.DynamicEntryRunPath):
            for folder in entry.paths:
                if not folder.startswith(("$ORIGIN", "${ORIGIN}")):
                    yield f"its library has the RPATH {folder}"


def _check_dll(library: Path) -> Iterable[str]:
    if _parse_dll(library).header.numberof_symbols:
        yield "its library is not stripped"
    if needed := needed_dlls(library):
        yield f"it needs {', '.join(needed)}, which Windows does not have"


def _ask_auditwheel(wheel: Path) -> Iterable[str]:
    result = run([sys.executable, "-P", "-m", "auditwheel", "show", "--json", wheel])
    if result.status != 0:
        yield f"auditwheel failed: {(result.stderr or result.stdout).strip().splitlines()[-1]}"
        return
    verdict = json.loads(result.stdout)
    if _glibc(verdict["overall_tag"]) > _glibc(MANYLINUX):
        needs = ", ".join(verdict["external_libs"])
        yield f"auditwheel allows only {verdict['overall_tag']}" + (needs and f": it needs {needs}")


def _glibc(tag: str) -> float:
    match = re.match(r"manylinux_2_(\d+)", tag)
    return int(match[1]) if match else float("inf")
