"""Builds with the oldest CMake and Ninja that are accepted: an sdist gets the host's own."""

import site
import sys

import pytest
from orchestrator.support import cmake_setting, with_absolute_includes
from release.support import run_long, the_one

from epforge.base.locations import cache_dir, host_platform
from epforge.build.doctor.tools import CMAKE_FLOOR, NINJA_FLOOR

pytestmark = pytest.mark.release

BUILDS = {
    "cann": ["--cann-sdk", "stub", "--onnxifi"],
    "xnnpack": [],
    "cuda": ["--cuda-sdk", "wheels", "--cuda-arch", "80"],
}


@pytest.fixture(scope="module")
def venv(new_user):
    """Its own two tools come first, and every other package is the tests' own."""
    user = new_user()
    folder = user.folder / "venv"
    user.run(sys.executable, "-m", "venv", folder).ok()
    oldest = [f"cmake=={CMAKE_FLOOR}.0", f"ninja=={NINJA_FLOOR}.2.4"]
    user.run(folder / "bin/pip", "install", *oldest).ok()
    lines = [f"import site; site.addsitedir({each!a})\n" for each in site.getsitepackages()]
    (the_one(folder, "lib/*/site-packages") / "tests.pth").write_text("".join(lines))
    return folder


@pytest.mark.parametrize("provider", BUILDS)
def test_a_provider_builds_and_stays_built(venv, user, provider):
    if provider == "cuda" and host_platform() != "linux-x86_64":
        pytest.skip("cuda is for x86_64 alone")
    # The SDKs are shared, but an XNNPACK that a newer CMake built would hide its recipe.
    cache = user.folder / "cache"
    cache.mkdir()
    for name in ("conda", "cuda"):
        (cache_dir() / name).mkdir(parents=True, exist_ok=True)
        (cache / name).symlink_to(cache_dir() / name)
    flags = ["--providers", provider, "--build-dir", user.tree, *BUILDS[provider]]
    command = [venv / "bin/python", "-P", "-m", "epforge", "build", *flags]

    run_long(user, *command, EPFORGE_CACHE_DIR=cache).ok()
    assert user.compiled()
    for name in ("CMAKE_COMMAND", "CMAKE_MAKE_PROGRAM"):
        assert str(venv) in cmake_setting(user.tree, name)
    assert with_absolute_includes(user.tree) == []

    run_long(user, *command, EPFORGE_CACHE_DIR=cache).ok()
    assert not user.compiled()
