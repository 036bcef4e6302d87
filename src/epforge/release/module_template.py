"""An execution provider for ONNX Runtime, as a plugin.

Call `register()`, and pass one of the devices that it returns to
`onnxruntime.SessionOptions.add_provider_for_devices`.
"""

import ctypes
import json
import re
import sys
import threading
from pathlib import Path
from typing import Any

# `epforge package` fills these in.
__version__ = "@VERSION@"
_EP_NAME = "@EP_NAME@"
_OLDEST_ORT = "@OLDEST_ORT@"

__all__ = ["get_ep_name", "get_ep_names", "get_library_path", "register"]

_lock = threading.Lock()


def get_library_path() -> str:
    """The absolute path of the plugin library."""
    folder = Path(__file__).resolve().parent
    name = f"{folder.name}.dll" if sys.platform == "win32" else f"lib{folder.name}.so"
    return str(folder / name)


def get_ep_name() -> str:
    """The provider's name in ONNX Runtime."""
    return _EP_NAME


def get_ep_names() -> list[str]:
    """The names of all the providers in the library."""
    return [_EP_NAME]


def register() -> list[Any]:
    """Register the provider, unless it is registered, and return its `onnxruntime.OrtEpDevice`s.

    Raises ImportError if ONNX Runtime is missing or too old, and RuntimeError, with the reason, if
    the provider has no device.
    """
    ort = _import_ort()

    def devices() -> list[Any]:
        return [device for device in ort.get_ep_devices() if device.ep_name == _EP_NAME]

    with _lock:
        if not devices():
            ort.register_execution_provider_library(_EP_NAME, get_library_path())
        if found := devices():
            return found
        # So that a later call can try again.
        ort.unregister_execution_provider_library(_EP_NAME)
        raise RuntimeError(f"{_EP_NAME} offers no device: {_no_device_reason()}")


def _import_ort() -> Any:
    remedy = f"Run: pip install --upgrade 'onnxruntime>={_OLDEST_ORT}'"
    try:
        import onnxruntime
    except ModuleNotFoundError as error:
        if error.name != "onnxruntime":
            raise
        raise ImportError(f"{_EP_NAME} needs ONNX Runtime, which is missing. {remedy}") from None
    if _numbers(onnxruntime.__version__) < _numbers(_OLDEST_ORT):
        raise ImportError(
            f"{_EP_NAME} needs ONNX Runtime {_OLDEST_ORT} or later, and this is "
            f"{onnxruntime.__version__}. {remedy}"
        )
    return onnxruntime


def _numbers(version: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", version)[:3]]


def _no_device_reason() -> str:
    describe = ctypes.CDLL(get_library_path()).EpforgeGetBuildInfo
    describe.restype = ctypes.c_char_p
    info = json.loads(describe().decode(errors="replace"))
    return info.get("no_device_reason") or "ONNX Runtime's log may say why."
