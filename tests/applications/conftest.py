"""Applications run in processes of their own, because `enable()` cannot be undone."""

import os
import shutil
import sys
from dataclasses import dataclass
from pathlib import Path

import onnx
import pytest
from orchestrator.conftest import headers, new_workspace, workspace  # noqa: F401
from orchestrator.support import EPFORGE
from release.support import run_long
from support.models import parse

from epforge.base.locations import cache_dir, host_platform
from epforge.base.progress import Progress
from epforge.build.providers import discover
from epforge.fetch.sources import Sources
from epforge.release.python_package import write_module
from epforge.runtime.built import read_built_providers
from epforge.runtime.interpreters import OLDEST_ORT, prepare_interpreter

MODELS = {
    "whole": "(float[n] x) => (float[n] y) { a = Relu(x) y = Add(a, x) }",
    "mixed": "(float[n] x) => (float[n] y, z) { a = Relu(x) y = Add(a, x) z = NonZero(y) }",
    "refused": "(float[n] x) => (int64[1, m] z) { z = NonZero(x) }",
    "folded": "() => (float[1] y) <float[1] c = {1}> { y = Neg(c) }",
}


@pytest.fixture(scope="session")
def tree(new_workspace):  # noqa: F811
    """The build under test. The release tests have none, and make one."""
    if folder := os.environ.get("EPFORGE_TEST_BUILD_DIR"):
        return Path(folder)
    user = new_workspace()
    flags = ["--providers", "cann,xnnpack", "--cann-sdk", "stub", "--build-dir", user.tree]
    run_long(user, *EPFORGE, "build", *flags, "--no-smoke", EPFORGE_CACHE_DIR=cache_dir()).ok()
    return user.tree


def packages_of(ort_version):
    [folder] = prepare_interpreter(host_platform(), ort_version, Sources(), Progress()).packages
    return folder


@pytest.fixture(params=["newest", pytest.param("oldest", marks=pytest.mark.release)])
def ort_path(request):
    """What puts that ONNX Runtime on PYTHONPATH."""
    return [packages_of(OLDEST_ORT)] if request.param == "oldest" else []


@dataclass
class Machine:
    """A folder with small models, and a Python that has the providers' modules."""

    workspace: object
    tree: Path
    search_path: list

    @property
    def folder(self):
        return self.workspace.folder

    def install(self, name, provider=None):
        built = read_built_providers(self.tree).get(name) or pytest.skip(f"{name} was not built")
        package = self.folder / "site" / f"epforge_{name}"
        write_module(provider or discover()[name], package)
        shutil.copy(built.library, package)

    def write(self, name, code):
        (self.folder / name).parent.mkdir(exist_ok=True)
        (self.folder / name).write_text(code, encoding="utf-8")

    def python(self, *words, **variables):
        path = [self.folder / "site", *self.search_path]
        variables = {
            "PYTHONPATH": os.pathsep.join(map(str, path)),
            "EPFORGE_CANN_LIBRARY_DIR": self.tree / "emulator/cann",
        } | variables
        return self.workspace.run(sys.executable, *words, **variables)

    def run(self, code, **variables):
        """`code` makes its own assertions."""
        self.write("app.py", code)
        return self.python("app.py", **variables).ok()


@pytest.fixture
def machine(workspace, tree, ort_path):  # noqa: F811
    machine = Machine(workspace, tree, ort_path)
    machine.install("cann")
    shutil.copy(Path(__file__).with_name("checks.py"), machine.folder / "site")
    for name, text in MODELS.items():
        onnx.save(parse(text), machine.folder / f"{name}.onnx")
    return machine
