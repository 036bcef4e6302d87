"""The kinds of library that go through the pipeline, and what each is called."""

import ctypes
import json
from pathlib import Path
from typing import Any, Literal

from epforge.base.targets import is_windows

Kind = Literal["provider", "custom-ops", "onnxifi"]

#: What a folder can be. An ONNXIFI backend is built beside a provider.
FOLDER_KINDS: tuple[Kind, ...] = ("provider", "custom-ops")
#: What a child process announces before it loads one.
LOADING = "loading the library"


def kinds_built(kind: Kind, *, onnxifi: bool) -> list[Kind]:
    """The libraries that a folder of `kind` gives."""
    return [kind, "onnxifi"] if onnxifi and kind == "provider" else [kind]


def label(name: str, kind: Kind) -> str:
    return f"onnxifi-{name}" if kind == "onnxifi" else name


def cmake_target(name: str, kind: Kind) -> str:
    return label(name, kind) if kind == "onnxifi" else f"epforge_{name}"


def file_name(name: str, kind: Kind, target: str = "") -> str:
    """Without `target`, its name on Linux."""
    stem = cmake_target(name, kind)
    return f"{stem}.dll" if is_windows(target) else f"lib{stem}.so"


def build_info(provider_library: Path) -> dict[str, Any]:
    """This loads the library into the process, and needs neither ORT nor a device."""
    function = ctypes.CDLL(str(provider_library)).EpforgeGetBuildInfo
    function.restype = ctypes.c_char_p
    return dict(json.loads(function()))
