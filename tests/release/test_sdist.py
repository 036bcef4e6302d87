"""What a provider's sdist needs, checked without compiling it."""

import sys
import tomllib

import pytest
from orchestrator.support import ROOT
from packaging.requirements import Requirement

from epforge.build.providers import discover
from epforge.release.sdist import stage_sources

LOAD_BACKEND = """
import sys
sys.modules.update(dict.fromkeys(sys.argv[1:]))  # Importing one of these now fails.
from epforge.release import backend
[provider] = backend.discover().values()
backend.load_sdk(provider)
print(provider.directory)
"""


def names(requirements):
    return {Requirement(each).name.removeprefix("py-") for each in requirements}


@pytest.mark.parametrize("name", discover())
def test_its_backend_imports_only_what_pip_installs_for_it(workspace, name):
    (workspace.folder / "headers/licenses").mkdir(parents=True)
    (workspace.folder / "headers/licenses/LICENSE").touch()
    staged = workspace.folder / "staged"
    stage_sources(discover()[name], workspace.folder / "headers", staged)
    own, sdist = (tomllib.loads((each / "pyproject.toml").read_text()) for each in (ROOT, staged))
    absent = names(own["project"]["dependencies"]) - names(sdist["build-system"]["requires"])

    command = ["env", "-C", staged, sys.executable, "-c", LOAD_BACKEND, *absent]
    done = workspace.run(*command, PYTHONPATH=staged / "src")
    assert done.ok().stdout == f"{staged / 'providers' / name}\n"
