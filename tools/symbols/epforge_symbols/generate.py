"""Turns symbol files into an export list, the lookup's source and the ordinals file."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from . import inputs, lookup, ordinals, ort_layout, styles
from .errors import SymbolsError
from .files import write_changed


@dataclass(frozen=True)
class Request:
    """The arguments of gen_def.py, under the names of its flags."""

    style: str
    output: Path
    output_source: Path | None = None
    src_root: Path | None = None
    config: Sequence[str] = ()
    exclude: Sequence[str] = ()
    symbols: Sequence[Path] = ()
    extra_symbol_file: Sequence[Path] = ()
    include: Sequence[str] = ()
    version_file: Path | None = None
    version_node: str | None = None
    library: str | None = None
    ordinals: Path | None = None


def generate(request: Request) -> None:
    """Checks everything first, so that an error leaves every output as it was."""
    files = _symbol_files(request)
    _check_outputs_are_distinct(request, files)
    node = _version_node(request)
    symbols = inputs.read_symbols(files, node)
    if not symbols:
        raise SymbolsError(
            f"no symbols are listed in {', '.join(map(str, files))}",
            "List at least one. Given an empty list, linkers fail or export everything.",
        )
    names = sorted(symbols)
    if request.library is not None:
        styles.check_library_name(request.library)

    outputs: dict[Path, str] = {}
    numbers = None
    if request.ordinals:
        # Kept in every style, so that a change made on Linux records its Windows ordinals too.
        # Written first, so that no list ever holds a number that was not recorded.
        numbers, text = ordinals.extend_file(request.ordinals, names)
        if text is not None:
            outputs[request.ordinals] = text
    outputs[request.output] = _export_list(request, names, node, numbers)
    if request.output_source:
        outputs[request.output_source] = _lookup_source(request, names, symbols)
    write_changed(outputs)


def _symbol_files(request: Request) -> list[Path]:
    if (request.src_root is None) != (not request.config):
        raise SymbolsError("--src_root and --config go together", "Give both, or use --symbols.")
    files = [*request.symbols, *request.extra_symbol_file]
    if request.src_root:
        providers = dict.fromkeys(request.config)
        files[:0] = [ort_layout.symbol_file(request.src_root, name) for name in providers]
    if not files:
        raise SymbolsError(
            "no symbol file was given", "Give --symbols, or --src_root and --config."
        )
    return files


def _check_outputs_are_distinct(request: Request, files: Sequence[Path]) -> None:
    read = [*files, request.version_file, *_header_files(request)]
    taken = {_identity(path): "an input" for path in read if path}
    outputs = {
        "--ordinals": request.ordinals,
        "--output": request.output,
        "--output_source": request.output_source,
    }
    for flag, path in outputs.items():
        if path and (owner := taken.setdefault(_identity(path), flag)) != flag:
            raise SymbolsError(f"{path} is both {owner} and {flag}", f"Give {flag} its own file.")


def _header_files(request: Request) -> list[Path]:
    folders = [Path(), (request.output_source or request.output).parent]
    headers = [folder / header for folder in folders for header in request.include]
    if request.src_root:
        headers += ort_layout.header_files(request.src_root, request.config)
    return headers


def _identity(path: Path) -> object:
    """The same for every link to a file, and for every spelling of its path."""
    real = Path(os.path.realpath(path))
    try:
        status = real.stat()
    except OSError:
        return real
    return status.st_dev, status.st_ino


def _version_node(request: Request) -> str | None:
    node = inputs.read_version_node(request.version_file) if request.version_file else None
    if request.version_node is not None:
        inputs.check_version_node(request.version_node)
        node = request.version_node
    return node


def _export_list(
    request: Request, names: Sequence[str], node: str | None, numbers: Mapping[str, int] | None
) -> str:
    if request.style == "gcc":
        return styles.version_script(names, node)
    if request.style == "vc":
        # MinGW's ld rejects a bare LIBRARY line, so only ONNX Runtime's own call still gets one.
        library = request.library or ("" if request.src_root else None)
        return styles.module_definition(names, numbers or ordinals.assign(names, {}), library)
    return styles.name_list(names, prefix="_" if request.style == "xcode" else "")


def _lookup_source(request: Request, names: Sequence[str], symbols: Mapping[str, Path]) -> str:
    includes = [lookup.quoted_include(header) for header in request.include]
    excluded_files = set()
    if root := request.src_root:
        excluded = {*ort_layout.EXCLUDED_PROVIDERS, *request.exclude}.intersection(request.config)
        excluded_files = {ort_layout.symbol_file(root, name) for name in excluded}
        included = [name for name in dict.fromkeys(request.config) if name not in excluded]
        includes[:0] = [f"<{header}>" for header in ort_layout.headers(included)]
    extra_files = set(request.extra_symbol_file)
    left_out = {name for name, path in symbols.items() if path in extra_files}
    left_out.update(ort_layout.UNDECLARED_SYMBOLS)
    looked_up = [name for name in names if name not in left_out]
    headerless = [n for n in looked_up if symbols[n] in excluded_files and n != lookup.FUNCTION]
    return lookup.source(looked_up, includes, headerless, exported=lookup.FUNCTION in symbols)
