"""Checks of Python and of the packages that inference needs."""

import importlib.metadata
import platform
import sys

from packaging.version import Version

from epforge.base.child import Child, ChildError, announce
from epforge.base.programs import TIMEOUT_SECONDS
from epforge.runtime.interpreters import OLDEST_ORT
from epforge.sdk import Check

PYTHON_FLOOR = Version("3.11")
ORT_FLOOR = Version(OLDEST_ORT)


def check_python() -> Check:
    detail = f"{platform.python_version()}, {sys.executable}"
    if sys.version_info[:2] < PYTHON_FLOOR.release:
        return Check("Python", "failed", detail, f"Use Python {PYTHON_FLOOR} or later.")
    return Check("Python", "ok", detail)


def check_onnxruntime() -> Check:
    name = "ONNX Runtime"
    install = f"pip install --upgrade 'onnxruntime>={ORT_FLOOR}'"
    try:
        # In a child, because a wheel for another CPU or NumPy can crash on import.
        version = Child(timeout=TIMEOUT_SECONDS).call(_import_onnxruntime).result()
    except (ChildError, OSError) as error:
        return Check(name, "failed", f"It cannot be imported: {error}", f"Run `{install}`.")
    if Version(version) < ORT_FLOOR:
        return Check(name, "failed", f"{version} is older than {ORT_FLOOR}.", f"Run `{install}`.")

    wheels = sorted(set(importlib.metadata.packages_distributions().get("onnxruntime", ())))
    if len(wheels) > 1:
        return Check(
            name,
            "warning",
            f"{version}, but {' and '.join(wheels)} overwrite each other's files.",
            f"Run `pip uninstall {' '.join(wheels)}`, then `{install}`.",
        )
    return Check(name, "ok", version)


def _import_onnxruntime() -> str:
    announce("importing it")
    return str(importlib.import_module("onnxruntime").__version__)
