"""Where providers are found, and what is said of those that cannot be built."""

import shutil

import pytest
from orchestrator.support import appended, replace

from epforge.base.errors import HostError, UsageError
from epforge.base.locations import SOURCE_ROOT, host_platform
from epforge.build.providers import discover, select


@pytest.fixture
def here(workspace, monkeypatch):
    monkeypatch.chdir(workspace.folder)
    return workspace


def test_the_current_folder_needs_no_flag(here):
    assert discover()["tiny"].directory == here.provider
    assert discover()["cann"].directory == SOURCE_ROOT / "providers/cann"


def test_beside_a_teams_providers_epforges_are_opt_in(here, monkeypatch):
    def selected(words, search_path=()):
        return {provider.name for provider in select(discover(search_path), words)}

    assert selected(None) == {"tiny"}
    assert selected(["all"]) >= {"cann", "tiny"}
    with appended(here.provider / "provider.toml", "default = false"):
        here.epforge("package").fails(2, "selected by default", "Give --providers", "tiny")
    for folder in (here.folder.parent, SOURCE_ROOT):
        monkeypatch.chdir(folder)
        assert selected(None, [here.provider]) >= {"cann", "tiny"}


def test_a_folder_of_something_else_is_ignored(here):
    (here.provider / "provider.toml").unlink()
    assert "tiny" not in discover()


def test_the_nearer_provider_of_a_name_counts(here):
    local = here.add_provider("cann")
    assert discover()["cann"].directory == local
    first, second = (shutil.copytree(local, here.folder / name / "cann") for name in "ab")
    assert discover([first])["cann"].directory == first
    assert discover([first, first.parent])["cann"].directory == first
    with pytest.raises(UsageError, match=r"Both .* are the provider cann"):
        discover([first, second])


@pytest.mark.parametrize("name", ["winml", "MIGraphX", "snpe"])
def test_a_name_that_only_the_symbol_generator_knows(workspace, name):
    workspace.build(providers=name).fails(2, "symbol generator", f"epforge new {name.lower()}")


def test_a_platform_is_refused_with_the_providers_reason(here):
    manifest = here.provider / "provider.toml"
    replace(manifest, host_platform(), "windows-x86_64")
    with appended(manifest, 'platforms_reason = """It needs\n  DirectX."""'):
        with pytest.raises(HostError) as caught:
            select(discover(), ["tiny"])
        assert "tiny" not in [provider.name for provider in select(discover(), ["all"])]
    assert caught.value.message.endswith(f"does not support {host_platform()}: It needs DirectX.")
    assert "windows-x86_64" in caught.value.hint


def test_a_misspelt_optional_key(workspace):
    with appended(workspace.provider / "provider.toml", 'platform_reason = "None."'):
        workspace.build().fails(2, "Did you mean platforms_reason?")
