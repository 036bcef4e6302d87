"""The keys of provider.toml that make a provider opt-in, and that describe its wheel."""

import tomllib

import pytest
from orchestrator.support import appended

from epforge import __version__
from epforge.base.errors import UsageError
from epforge.build.providers import discover, open_provider, select
from epforge.release.sdist import stage_sources


def test_an_opt_in_provider_is_selected_only_when_asked_for(workspace):
    def is_selected(words):
        return "tiny" in [each.name for each in select(discover([workspace.provider]), words)]

    assert is_selected(None)
    with appended(workspace.provider / "provider.toml", "default = false"):
        assert not is_selected(None)
        assert is_selected(["tiny"])
        assert is_selected(["all"])


def project_of(workspace):
    headers, staged = workspace.folder / "headers", workspace.folder / "staged"
    (headers / "licenses").mkdir(parents=True, exist_ok=True)
    (headers / "licenses/LICENSE").touch()
    stage_sources(open_provider(workspace.provider), headers, staged)
    return tomllib.loads((staged / "pyproject.toml").read_text())["project"]


def test_dependencies_reach_the_wheels_project(workspace):
    wanted = ["a-b>=1.2,<2", "c[d, e] == 3.*", 'f; platform_machine == "x86_64"']
    with appended(workspace.provider / "provider.toml", f"wheel_dependencies = {wanted}"):
        assert project_of(workspace)["dependencies"] == wanted


def test_a_provider_has_epforges_version_and_licence_or_its_own(workspace):
    project = project_of(workspace)
    assert (project["version"], project["license"]) == (__version__, "MIT")
    keys = 'version = " 2.10.0"\nlicense = "apache-2.0 or bsd-3-clause"'
    with appended(workspace.provider / "provider.toml", keys):
        project = project_of(workspace)
        workspace.epforge("package", "--providers", "tiny,cann").fails(2, "one version", "2.10.0")
    assert project["version"] == "2.10.0"
    assert project["license"] == "(Apache-2.0 OR BSD-3-Clause) AND MIT"


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ('default = "no"', "default = false"),
        ("version = 1.2", "not a text"),
        *((f'version = "{text}"', "three numbers") for text in ("1.2", "v1.2.0", "1.02.0")),
        *((f"license = '{text}'", "SPDX") for text in ("Ours", "MIT AND", "()", 'MIT"', "许可")),
        ('wheel_dependencies = "numpy"', "not a list"),
        ('wheel_dependencies = ["numpy=2"]', "not a name with versions"),
        ('wheel_dependencies = [""]', "not a name with versions"),
    ],
)
def test_a_mistake_is_named(workspace, line, words):
    with appended(workspace.provider / "provider.toml", line), pytest.raises(UsageError) as caught:
        open_provider(workspace.provider)
    assert words in f"{caught.value.message} {caught.value.hint}"
