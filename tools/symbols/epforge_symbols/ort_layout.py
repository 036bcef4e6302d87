"""Where an ONNX Runtime source tree keeps its symbols and their declarations."""

import difflib
from collections.abc import Iterable
from pathlib import Path

from .errors import SymbolsError
from .files import quote

# These providers have no C factory header. Their symbols are exported and looked up all the same.
EXCLUDED_PROVIDERS = ("winml", "cuda", "migraphx", "snpe", "xnnpack", "cann")

# No C header declares these, so they are exported but cannot be looked up.
UNDECLARED_SYMBOLS = ("OrtGetWinMLAdapter",)

_C_API = "onnxruntime_c_api.h"


def symbol_file(root: Path, provider: str) -> Path:
    providers = root / "core" / "providers"
    known = [path.parent.name for path in providers.glob("*/symbols.txt")]
    path = providers / provider / "symbols.txt"
    if provider in known:
        return path
    if not known:
        hint = "--src_root should be the folder that holds core/providers."
    elif close := difflib.get_close_matches(provider.lower(), known, n=1):
        hint = f"Did you mean {close[0]}?"
    else:
        hint = f"The providers there are {', '.join(sorted(known))}."
    raise SymbolsError(f"unknown provider {quote(provider)}: there is no {path}", hint)


def headers(providers: Iterable[str]) -> list[str]:
    factories = (f"core/providers/{name}/{name}_provider_factory.h" for name in providers)
    return [_C_API, *factories]


def header_files(root: Path, providers: Iterable[str]) -> list[Path]:
    """Where the compiler may find `headers`."""
    public = root / "../include/onnxruntime"
    folders = (root, public, public / "core/session")
    return [folder / header for folder in folders for header in headers(providers)]
