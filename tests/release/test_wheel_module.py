"""The module of a provider's wheel, beside the library under test."""

import shutil
import sys

import pytest

from epforge import __version__
from epforge.build.providers import discover
from epforge.release.python_package import write_module
from epforge.runtime.built import read_built_providers

pytestmark = [pytest.mark.native, pytest.mark.emulated]

NAME = "EpforgeCannExecutionProvider"


@pytest.fixture
def python(workspace, build_dir):
    if "cann" not in read_built_providers(build_dir):
        pytest.skip("cann was not built")
    module = workspace.folder / "epforge_cann"
    write_module(discover()["cann"], module)
    shutil.copy(build_dir / "lib/libepforge_cann.so", module)

    def run(code, **variables):
        variables = {"EPFORGE_CANN_LIBRARY_DIR": build_dir / "emulator/cann"} | variables
        return workspace.run(sys.executable, "-c", f"import epforge_cann as m\n{code}", **variables)

    return run


def test_it_describes_the_library_without_importing_ort(python, workspace):
    code = "import sys; print(m.get_library_path(), m.get_ep_name(), m.get_ep_names(), sep='|')\n"
    code += "print(m.__version__, 'onnxruntime' in sys.modules)"
    library = workspace.folder / "epforge_cann/libepforge_cann.so"
    assert python(code).ok().stdout == f"{library}|{NAME}|{[NAME]}\n{__version__} False\n"


@pytest.mark.parametrize(
    "before", ["", "ort.register_execution_provider_library('mine', m.get_library_path())"]
)
def test_registering_again_changes_nothing(python, before):
    code = f"import onnxruntime as ort\n{before}\nprint(len(m.register()), len(m.register()))"
    assert python(code, EPFORGE_CANN_EMULATOR_DEVICES=2).ok().stdout == "2 2\n"


TRY_TWICE = """
import os
found = os.environ["EPFORGE_CANN_LIBRARY_DIR"]
os.environ["EPFORGE_CANN_LIBRARY_DIR"] = "/absent/库"
for _ in range(2):
    try:
        m.register()
    except RuntimeError as error:
        print(error)
os.environ["EPFORGE_CANN_LIBRARY_DIR"] = found
print(m.register()[0].ep_name)
"""


def test_it_raises_the_reason_for_having_no_device_and_can_be_tried_again(python):
    first, second, third = python(TRY_TWICE).ok().stdout.splitlines()
    assert first == second
    assert first.startswith(f"{NAME} offers no device: EPFORGE_CANN_LIBRARY_DIR names /absent/库")
    assert third == NAME


@pytest.mark.parametrize("version", ["1.23.2", "1.24.3", "1.9.0", "1.24.0.dev20251201"])
def test_it_says_when_ort_is_too_old(python, workspace, version):
    (workspace.folder / "onnxruntime.py").write_text(f"__version__ = {version!r}")
    message = python("m.register()").stderr.splitlines()[-1]
    assert f"needs ONNX Runtime 1.24.4 or later, and this is {version}. Run: pip" in message


def test_it_says_when_ort_is_missing(python):
    done = python("import sys; sys.modules['onnxruntime'] = None; m.register()")
    assert f"ImportError: {NAME} needs ONNX Runtime, which is missing. Run: pip" in done.stderr
