"""Arranges that ONNX Runtime is patched once it is imported, here and in child processes."""

import json
import os
import sys
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from ._facts import FOLDER, PACKAGE
from ._options import as_texts


@dataclass
class Settings:
    take_cpu_sessions: bool = False
    options: dict[str, str] = field(default_factory=dict)
    quiet: bool = False


_settings = Settings()


def enable(
    *,
    take_cpu_sessions: bool = False,
    options: Mapping[str, Any] | None = None,
    quiet: bool = False,
) -> None:
    """From now on, sessions that ask for the built-in provider, or for this one, run on this one.

    With `take_cpu_sessions`, so do those that would run on the CPU alone. `options` are provider
    options, which replace those of the application. Unless `quiet` is set, each session says on
    standard error how much was offloaded. A later call replaces these settings.

    It holds for child processes of the same Python too. The library is loaded by the first session
    that needs it, so a process can still fork its workers.
    """
    vars(_settings).update(asdict(Settings(take_cpu_sessions, as_texts(options or {}), quiet)))
    _pass_to_children()
    if any(isinstance(finder, _Watcher) for finder in sys.meta_path):
        return
    sys.meta_path.insert(0, _Watcher())
    if ort := sys.modules.get("onnxruntime"):
        _patch(ort)


def _pass_to_children() -> None:
    """_startup/sitecustomize.py reads the variable."""
    message = {"prefix": sys.prefix, "arguments": asdict(_settings)}
    os.environ[f"{PACKAGE.upper()}_ENABLED"] = json.dumps(message)
    startup, path = str(FOLDER / "_startup"), os.environ.get("PYTHONPATH", "")
    if startup not in path.split(os.pathsep):
        os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [startup, path]))


def _patch(ort: ModuleType) -> None:
    from ._patches import patch  # Most child processes never get here.

    patch(ort, _settings)


class _Watcher:
    """Leaves the import to the application, which may first set variables that ORT reads."""

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name != "onnxruntime":
            return None
        later = sys.meta_path[sys.meta_path.index(self) + 1 :]
        specs = (each.find_spec(name, path, target) for each in later if hasattr(each, "find_spec"))
        spec = next(filter(None, specs), None)
        if spec is None or spec.loader is None:
            return spec
        execute = spec.loader.exec_module

        def execute_and_patch(module: ModuleType) -> None:
            execute(module)
            if module.__name__ == name:  # One loader may serve a whole archive.
                _patch(module)

        spec.loader.exec_module = execute_and_patch  # type: ignore[method-assign]
        return spec
