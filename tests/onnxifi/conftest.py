import os
import shutil
import subprocess
from pathlib import Path

import pytest
from onnxifi.support import Host

from epforge.runtime.libraries import file_name
from epforge.verify.onnxifi.host import ORT_VARIABLE, Library, packaged_ort

DEBIAN_HEADER = Path("/usr/include/onnx/onnxifi_loader.h")


@pytest.fixture(scope="session")
def backend_file(provider):
    """Each built provider's ONNXIFI library in turn."""
    path = provider.library.with_name(file_name(provider.name, "onnxifi"))
    if provider.runtime.kind == "none":
        pytest.skip(f"compiled only: {provider.runtime.description}")
    if not path.exists() and os.environ.get("EPFORGE_TEST_SANITIZE"):
        pytest.skip("a sanitized run needs --onnxifi for this")
    return path


@pytest.fixture(scope="session")
def host_environment(provider):
    return os.environ | provider.runtime.environment | {ORT_VARIABLE: str(packaged_ort())}


@pytest.fixture(scope="session")
def debian_onnx():
    if not DEBIAN_HEADER.exists() and not os.environ.get("CI"):
        pytest.skip("needs libonnx-dev, of ONNX 1.12 or earlier")


@pytest.fixture(scope="session")
def client(debian_onnx, tmp_path_factory):
    """A host that knows nothing of epforge."""
    program = tmp_path_factory.mktemp("client") / "client"
    source = Path(__file__).with_name("client.c")
    libraries = ["-l:libonnxifi_loader.a", "-ldl"]
    subprocess.run(["cc", "-Wall", "-Werror", source, *libraries, "-o", program], check=True)
    return program


@pytest.fixture(scope="session")
def host(debian_onnx, provider, backend_file, tmp_path_factory):
    """On copies, because other tests register the plugin itself in Python's own ORT."""
    folder = tmp_path_factory.mktemp("backend")
    for path in (provider.library, backend_file):
        shutil.copy(path, folder)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv(ORT_VARIABLE, str(packaged_ort()))
        os.environ.update(provider.runtime.environment)
        host = Host(Library(folder / backend_file.name))
    yield host
    # A graph joins its runs' threads, which the thread sanitizer would otherwise report.
    for graph in host.graphs:
        assert host.ReleaseGraph(graph) in ("SUCCESS", "INVALID_GRAPH")
