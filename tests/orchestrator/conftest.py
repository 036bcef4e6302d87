import os
import signal
from pathlib import Path

import pytest

from epforge.base.progress import Progress
from epforge.fetch import ort_headers
from epforge.fetch.downloads import DEFAULT_CHANNEL, fetch, read_pin
from epforge.models import generate

pytest.register_assert_rewrite("orchestrator.support")

from orchestrator.support import Workspace, cmake_setting  # noqa: E402


@pytest.fixture(scope="session")
def headers():
    """Those of the build under test, which honours --ort-include and --conda-channel."""
    if tree := os.environ.get("EPFORGE_TEST_BUILD_DIR"):
        return Path(cmake_setting(tree, "EPFORGE_ORT_INCLUDE"))
    return fetch(read_pin(ort_headers.PIN), DEFAULT_CHANNEL, Progress())


@pytest.fixture(scope="session")
def new_workspace(tmp_path_factory, headers):
    model = generate("matmul").model.SerializeToString()
    # A background job ignores Ctrl-C, and its children would inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    # Every test works in a path with spaces and Chinese characters.
    return lambda: Workspace(tmp_path_factory.mktemp("work") / "我的 项目", headers, model)


@pytest.fixture
def workspace(new_workspace):
    return new_workspace()


@pytest.fixture(scope="module")
def shared_workspace(new_workspace):
    return new_workspace()


@pytest.fixture
def built(shared_workspace):
    """A workspace whose tree is up to date. A module's tests share it, to save cold builds."""
    shared_workspace.build("--no-smoke").ok()
    return shared_workspace
