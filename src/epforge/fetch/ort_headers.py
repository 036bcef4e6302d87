"""Finds the headers of ONNX Runtime's C interface, which no wheel ships."""

import re
from pathlib import Path

from epforge.base.errors import UsageError

PIN = "onnxruntime-headers"

_HEADERS = ("onnxruntime_c_api.h", "onnxruntime_ep_c_api.h")
_API_FLOOR = 24
# Below the root, or the include folder, of ORT's source tree, release archives and conda package.
_SUBFOLDERS = (
    ".",
    "include",
    "onnxruntime",
    "include/onnxruntime",
    "onnxruntime/core/session",
    "include/onnxruntime/core/session",
)
_HINT = f"Name a folder with the headers of ONNX Runtime 1.{_API_FLOOR}, or leave the flag out."


def find_headers(given: Path) -> Path:
    """The folder with the headers, at or below the one that --ort-include names."""
    folders = [given / name for name in _SUBFOLDERS if (given / name / _HEADERS[0]).is_file()]
    if not folders:
        raise UsageError(f"--ort-include names {given}, which has no {_HEADERS[0]}.", _HINT)
    folder = folders[0].resolve()
    version = re.search(rb"#define ORT_API_VERSION (\d+)", (folder / _HEADERS[0]).read_bytes())
    if version is None or int(version[1]) < _API_FLOOR:
        found = f"ONNX Runtime 1.{int(version[1])}" if version else "no version of ONNX Runtime"
        raise UsageError(f"The headers in {folder} are those of {found}.", _HINT)
    if not (folder / _HEADERS[1]).is_file():
        raise UsageError(f"{folder} lacks {_HEADERS[1]}.", _HINT)
    return folder
