"""The CUDA provider: on the GPU if there is one, and else on the host double."""

import gc
import itertools

import pytest
from cuda.support import LIBRARY_PATH, Double, build_double

from epforge.runtime.built import read_built_providers
from epforge.smoke.plugin import load_plugin

_versions = itertools.count(2)


@pytest.fixture(scope="session")
def built(build_dir):
    return read_built_providers(build_dir).get("cuda")


@pytest.fixture(scope="session")
def double_folder(build_dir, built):
    return build_double(build_dir) if built else pytest.skip("needs --providers cuda")


@pytest.fixture(scope="session")
def loaded(request, built):
    """The provider, and the double if it runs on that. A process loads only one driver."""
    if built is None:
        pytest.skip("needs --providers cuda")
    double = None
    with pytest.MonkeyPatch.context() as patch:
        if built.runtime.kind != "hardware":
            double = Double(request.getfixturevalue("double_folder"))
            patch.setenv(LIBRARY_PATH, str(double.folder))
            patch.setenv("CUDA_DOUBLE_GPUS", "2")
        return load_plugin(built.library, built.provider_name), double


@pytest.fixture
def cuda(loaded):
    """Fails any test in which the provider broke one of the double's rules."""
    plugin, double = loaded
    yield plugin
    assert double is None or double.violations() == []


@pytest.fixture
def double(request, loaded, cuda):
    assert request.node.get_closest_marker("emulated"), "a test of the double must be so marked"
    gc.collect()  # An earlier test's session must not end while calls are being counted.
    return loaded[1] or pytest.skip("this process runs on a GPU")


@pytest.fixture
def no_choices(monkeypatch):
    """On the double, sessions find nothing that an earlier test has tuned."""
    monkeypatch.setenv("CUDA_DOUBLE_CUBLAS_VERSION", str(next(_versions)))
