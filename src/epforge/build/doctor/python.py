"""Checks of Python and of the packages that inference needs."""

import importlib.metadata
import platform
import sys

from packaging.version import Version

from epforge.base.programs import ProgramError, output_of
from epforge.sdk import Check

PYTHON_FLOOR = Version("3.11")
ORT_FLOOR = Version("1.24.4")

_IMPORT_ORT = "import onnxruntime; print(onnxruntime.__version__)"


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
        version = output_of([sys.executable, "-P", "-c", _IMPORT_ORT]).split()[-1]
    except ProgramError as error:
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
