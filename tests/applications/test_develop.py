"""`epforge develop`, and the examples of docs/applications.md."""

import re
import shutil
import sys
import sysconfig

import onnx
import pytest
from orchestrator.support import ROOT
from support.models import dense_layer

from epforge.build.providers import discover
from epforge.release.python_package import write_module
from epforge.runtime.built import read_built_providers

pytestmark = pytest.mark.emulated

CHECK = """
import numpy as np, onnxruntime as ort
[expected] = ort.InferenceSession("model.onnx").run(None, {"x": x})
np.testing.assert_allclose(y, expected, atol=1e-5)
"""


def test_the_manuals_example_runs_from_a_build_tree(workspace, tree):
    built = read_built_providers(tree).get("cann")
    if built is None or built.sanitize or built.runtime.kind != "emulated":
        pytest.skip("needs cann on the emulator, without a sanitizer")
    workspace.run(sys.executable, "-m", "venv", "--without-pip", "环境 1").ok()
    environment = workspace.folder / "环境 1"
    flags = ["--providers", "cann", "--build-dir", tree, "--soc", "Ascend310P3"]
    done = workspace.epforge("develop", *flags, VIRTUAL_ENV=environment).ok()
    assert "epforge_cann now loads" in done.stdout
    assert "emulated Ascend310P3" in done.stdout

    def python(*words, **variables):
        packages = sysconfig.get_path("purelib")  # For ONNX Runtime.
        return workspace.run(environment / "bin/python", *words, PYTHONPATH=packages, **variables)

    manual = (ROOT / "docs/applications.md").read_text(encoding="utf-8")
    example = re.search(r"^```python\n(.*?)^```", manual, re.DOTALL | re.MULTILINE)[1]
    onnx.save(dense_layer(), workspace.folder / "model.onnx")
    printed = python("-c", example + CHECK, EPFORGE_CANN_EMULATOR_SOC="Ascend910B3").ok().stdout
    assert printed == "2 of 2 nodes on an emulated Ascend910B3, in 1 partition.\n"
    assert printed in manual
    assert "emulated Ascend310P3" in python("-c", example).ok().stdout

    # A rebuilt library needs no second command, because the module has no copy of it.
    code = "import epforge_cann; print(epforge_cann.get_library_path())"
    assert python("-c", code).ok().stdout == f"{built.library.resolve()}\n"
    python("-m", "pip", "uninstall", "--yes", "epforge-cann").ok()
    assert not list(environment.rglob("epforge*"))


def test_a_library_that_is_gone_is_named(workspace):
    write_module(discover()["cann"], workspace.folder / "epforge_cann", workspace.library)
    done = workspace.run(sys.executable, "-c", "import epforge_cann; epforge_cann.register()")
    assert f"{workspace.library}, which is gone. Run `epforge build`" in done.stderr


def test_mistakes_are_named(workspace, tree):
    workspace.epforge("develop", "--build-dir", "absent").fails(2, "epforge build")
    for python in ("absent", "providers", "providers/tiny/sdk.py"):
        workspace.epforge("develop", "--python", python).fails(2, python, "neither a Python")
    if (built := read_built_providers(tree).get("cann")) and not built.sanitize:
        flags = ["--providers", "cann", "--build-dir", tree, "--python", shutil.which("false")]
        workspace.epforge("develop", *flags).fails(3, "pip cannot install", "--python")
