import pytest

from epforge.runtime.built import read_built_providers
from epforge.smoke.plugin import load_plugin


@pytest.fixture(scope="session")
def built(build_dir):
    return read_built_providers(build_dir).get("xnnpack") or pytest.skip("xnnpack was not built")


@pytest.fixture(scope="session")
def xnnpack(built):
    return load_plugin(built.library, built.provider_name)
