"""Repeats `enable()` in a child process. Python runs this file, because it is on PYTHONPATH."""

import importlib.machinery
import importlib.util
import json
import os
import sys
from pathlib import Path


def enable_again(package: Path) -> None:
    message = json.loads(os.environ.get(package.name.upper() + "_ENABLED") or "{}")
    # Another environment has its own ONNX Runtime, and may be any version of Python.
    if message.get("prefix") != sys.prefix:
        return
    # The parent may have found the package through a sys.path of its own making.
    spec = importlib.machinery.PathFinder.find_spec(package.name, [str(package.parent)])
    if spec and spec.loader:
        module = sys.modules[package.name] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
        module.enable(**message["arguments"])


def run_the_hidden_one(folder: Path) -> None:
    """Python runs only the first sitecustomize on its path."""
    sys.path[:] = [entry for entry in sys.path if Path(entry).resolve() != folder]
    spec = importlib.machinery.PathFinder.find_spec("sitecustomize")
    if spec and spec.loader:
        module = sys.modules["sitecustomize"] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)


_FOLDER = Path(__file__).resolve().parent
try:
    run_the_hidden_one(_FOLDER)
finally:
    enable_again(_FOLDER.parent)
