"""Finds the plugin library, and registers it with ONNX Runtime."""

import ctypes
import json
import locale
import os
import re
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ._facts import FACTS, FOLDER, PACKAGE

_lock = threading.Lock()


def get_library_path() -> str:
    """The absolute path of the plugin library."""
    name = f"{PACKAGE}.dll" if sys.platform == "win32" else f"lib{PACKAGE}.so"
    return FACTS.library or str(FOLDER / name)


def get_ep_name() -> str:
    """The provider's name in ONNX Runtime."""
    return FACTS.ep_name


def get_ep_names() -> list[str]:
    """The names of all the providers in the library."""
    return [FACTS.ep_name]


def register() -> list[Any]:
    """Register the provider, unless it is registered, and return its `onnxruntime.OrtEpDevice`s.

    Raises ImportError if ONNX Runtime is missing or too old, and RuntimeError, with the reason, if
    the provider has no device.
    """
    ort, name = import_ort(), FACTS.ep_name

    def devices() -> list[Any]:
        return [device for device in ort.get_ep_devices() if device.ep_name == name]

    with _lock:
        if not devices():
            _prepare_build_tree()
            with _utf8_paths():
                ort.register_execution_provider_library(name, get_library_path())
        if found := devices():
            return found
        # So that a later call can try again.
        ort.unregister_execution_provider_library(name)
        raise RuntimeError(f"{name} offers no device: {_no_device_reason()}")


def find_device(device_id: str | None) -> Any:
    """The `onnxruntime.OrtEpDevice` with that number, or else the first."""
    devices = {device.ep_metadata.get("device_id", "0"): device for device in register()}
    if device_id is None:
        return next(iter(devices.values()))
    if device_id not in devices:
        raise ValueError(
            f"{FACTS.ep_name} has no device {device_id!r}. Its devices are: {', '.join(devices)}."
        )
    return devices[device_id]


def describe_device(device: Any) -> str:
    chip = str(device.ep_metadata.get("chip", FACTS.ep_name))
    # The folder of a vendor's libraries is so marked if they are a test double.
    folder = os.environ.get(f"{PACKAGE.upper()}_LIBRARY_DIR")
    return f"an emulated {chip}" if folder and Path(folder, "EMULATED").exists() else chip


def import_ort() -> Any:
    name, oldest = FACTS.ep_name, FACTS.oldest_ort
    remedy = f"Run: pip install --upgrade 'onnxruntime>={oldest}'"
    try:
        import onnxruntime  # noqa: TID251
    except ModuleNotFoundError as error:
        if error.name != "onnxruntime":
            raise
        raise ImportError(f"{name} needs ONNX Runtime, which is missing. {remedy}") from None
    if is_older(onnxruntime, oldest):
        raise ImportError(
            f"{name} needs ONNX Runtime {oldest} or later, and this is "
            f"{onnxruntime.__version__}. {remedy}"
        )
    return onnxruntime


def is_older(ort: Any, version: str) -> bool:
    return _numbers(ort.__version__) < _numbers(version)


def _numbers(version: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", version)[:3]]


def _prepare_build_tree() -> None:
    if FACTS.library and not Path(FACTS.library).is_file():
        raise RuntimeError(
            f"{PACKAGE} leads to {FACTS.library}, which is gone. "
            "Run `epforge build` and `epforge develop` again."
        )
    for name, value in FACTS.environment.items():
        os.environ.setdefault(name, value)


@contextmanager
def _utf8_paths() -> Iterator[None]:
    """On Windows, ONNX Runtime fails on a library's path that the locale's code page lacks."""
    if sys.platform != "win32":
        yield
        return
    choose_scope, this_thread = ctypes.CDLL("ucrtbase")._configthreadlocale, 1
    scope = choose_scope(this_thread)
    before = locale.setlocale(locale.LC_CTYPE)
    try:
        locale.setlocale(locale.LC_CTYPE, ".UTF8")
        yield
    finally:
        locale.setlocale(locale.LC_CTYPE, before)
        choose_scope(scope)


def _no_device_reason() -> str:
    describe = ctypes.CDLL(get_library_path()).EpforgeGetBuildInfo
    describe.restype = ctypes.c_char_p
    info = json.loads(describe().decode(errors="replace"))
    return info.get("no_device_reason") or "ONNX Runtime's log may say why."
