"""Reads the export tables of ELF, PE and Mach-O libraries."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from .errors import CheckError, MissingToolError, SymbolsError
from .exports import Exports
from .files import read_start

if TYPE_CHECKING:
    import lief

_ELF = b"\x7fELF"
_PE = b"MZ"
_MACH_O = (b"\xcf\xfa\xed\xfe", b"\xce\xfa\xed\xfe", b"\xca\xfe\xba\xbe")
_ABSOLUTE_SECTION = 0xFFF1


def is_binary(path: Path) -> bool:
    if path.is_fifo():  # What is read here would be missing from the list.
        return False
    start = _start_of(path)
    # A list may begin with the letters MZ too, but has no null bytes.
    return start.startswith((_ELF, _PE, *_MACH_O)) and b"\0" in start


def read_library(path: Path) -> Exports:
    if not is_binary(path):
        raise SymbolsError(
            f"{path} is not an ELF, PE or Mach-O library", "Name a .so, .dll or .dylib file."
        )
    try:
        import lief
    except ImportError as error:
        raise MissingToolError(
            "reading a library needs the Python package lief", "Run: pip install lief"
        ) from error

    # lief's symbols point into the parsed binary, which must outlive them: only strings leave.
    with lief.logging.level_scope(lief.logging.LEVEL.OFF):
        start = _start_of(path)
        if start.startswith(_ELF):
            return _read_elf(path, lief.ELF.parse(path))
        if start.startswith(_PE):
            return _read_pe(path, lief.PE.parse(path))
        return _read_universal(path, lief.MachO.parse(path))


def _start_of(path: Path) -> bytes:
    return read_start(path, 64)


def _damaged(path: Path) -> SymbolsError:
    return SymbolsError(f"{path} is damaged or cut short", "Link it again.")


def _not_shared(path: Path) -> SymbolsError:
    return SymbolsError(f"{path} is not a shared library", "Name the linked library.")


def _text(name: str | bytes) -> str:
    return name if isinstance(name, str) else name.decode(errors="backslashreplace")


def _read_elf(path: Path, binary: lief.ELF.Binary | None) -> Exports:
    if binary is None or not (len(binary.segments) or len(binary.sections)):
        raise _damaged(path)
    header = binary.header
    table_size = header.numberof_sections * header.section_header_size
    ends = [segment.file_offset + segment.physical_size for segment in binary.segments]
    if max([header.section_header_offset + table_size, *ends]) > path.stat().st_size:
        raise _damaged(path)
    if not len(binary.dynamic_entries):
        raise _not_shared(path)

    # Definition 1 is the file's own name, not a node.
    node_names = {
        definition.ndx: _text(definition.auxiliary_symbols[0].name)
        for definition in binary.symbols_version_definition
        if definition.ndx > 1 and len(definition.auxiliary_symbols)
    }
    nodes: dict[str, set[str]] = {node: set() for node in node_names.values()}
    names = set()
    for symbol in binary.dynamic_symbols:
        name = _text(symbol.name)
        is_node = symbol.shndx == _ABSOLUTE_SECTION and name in nodes
        if is_node or not _is_elf_export(symbol):
            continue
        names.add(name)
        # The top bit only marks a version that is not the default one.
        index = symbol.symbol_version.value & 0x7FFF if symbol.symbol_version else 0
        if index in node_names:
            nodes[node_names[index]].add(name)
    defined = {_text(symbol.name) for symbol in binary.symtab_symbols if symbol.shndx}
    return Exports(names, nodes, internal=defined - names)


def _is_elf_export(symbol: lief.ELF.Symbol) -> bool:
    return (
        symbol.shndx != 0
        and symbol.binding != symbol.BINDING.LOCAL
        and symbol.visibility in (symbol.VISIBILITY.DEFAULT, symbol.VISIBILITY.PROTECTED)
    )


def _read_pe(path: Path, binary: lief.PE.Binary | None) -> Exports:
    if binary is None or len(binary.sections) != binary.header.numberof_sections:
        raise _damaged(path)
    ends = [section.pointerto_raw_data + section.sizeof_raw_data for section in binary.sections]
    if max(ends, default=0) > path.stat().st_size:
        raise _damaged(path)
    ordinals = {}
    if table := binary.get_export():
        for entry in table.entries:
            # A retired ordinal leaves an empty slot.
            if entry.function_rva or entry.is_forwarded:
                ordinals[_text(entry.name) or f"@{entry.ordinal}"] = entry.ordinal
    defined = {_text(symbol.name) for symbol in binary.symbols if symbol.section_idx > 0}
    return Exports(set(ordinals), ordinals=ordinals, internal=defined - set(ordinals))


def _read_universal(path: Path, universal: lief.MachO.FatBinary | None) -> Exports:
    slices = [_read_mach_o(path, binary) for binary in universal or ()]
    if not slices:
        raise _damaged(path)
    for other in slices[1:]:
        if differing := slices[0].names ^ other.names:
            raise CheckError(
                f"the architectures in {path} export different symbols, such as {min(differing)}",
                "Split it with lipo -thin, and check each part.",
            )
    return slices[0]


def _read_mach_o(path: Path, binary: lief.MachO.Binary) -> Exports:
    ends = [segment.file_offset + segment.file_size for segment in binary.segments]
    if not ends or binary.fat_offset + max(ends) > path.stat().st_size:
        raise _damaged(path)
    if binary.header.file_type == binary.header.FILE_TYPE.OBJECT:
        raise _not_shared(path)
    names = {_text(symbol.name).removeprefix("_") for symbol in binary.exported_symbols}
    defined = {
        _text(symbol.name).removeprefix("_")
        for symbol in binary.symbols
        if symbol.numberof_sections
    }
    return Exports(names, internal=defined - names)
