"""Custom operators for ONNX Runtime.

Call `register(options)` before a session is made with those `onnxruntime.SessionOptions`.
"""

import sys
from pathlib import Path
from typing import Any

# `epforge package` fills these in.
__version__ = "@VERSION@"

__all__ = ["get_library_path", "register"]


def get_library_path() -> str:
    """The absolute path of the library."""
    folder = Path(__file__).resolve().parent
    name = f"{folder.name}.dll" if sys.platform == "win32" else f"lib{folder.name}.so"
    return str(folder / name)


def register(options: Any) -> None:
    """Add the operators to `options`."""
    options.register_custom_ops_library(get_library_path())
