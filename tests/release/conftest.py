import os

import pytest
from orchestrator.conftest import headers, new_workspace, workspace  # noqa: F401
from orchestrator.support import copy_checkout
from release.sshd import can_serve, serving
from release.support import RELEASE_SECONDS, TARGETS
from remote.support import wait_until_empty

from epforge.base.locations import cache_dir


@pytest.fixture(scope="session")
def new_user(new_workspace):  # noqa: F811
    """Workspaces that share this machine's downloads, which are large."""

    def make():
        user = new_workspace()
        user.environment["EPFORGE_CACHE_DIR"] = str(cache_dir())
        # As a user's shell has it: nothing leads to the checkout that is being tested.
        user.environment.pop("PYTHONPATH", None)
        return user

    return make


@pytest.fixture
def user(new_user):
    return new_user()


@pytest.fixture(scope="session")
def release_from(new_user):
    """Makes the real release in a new clone, and returns the output folder."""

    def make(clone_name, *, umask, **variables):
        engineer = new_user()
        before = os.umask(umask)
        try:
            clone = copy_checkout(engineer.folder / clone_name)
            flags = ["--providers", "cann", "--cann-sdk", "stub", "--target", ",".join(TARGETS)]
            process = engineer.start(clone / "nox", "-s", "package", "--", *flags, **variables)
        finally:
            os.umask(before)
        with process:
            process.finish(RELEASE_SECONDS).ok()
        return engineer.folder / "dist"

    return make


@pytest.fixture(scope="session")
def release(release_from):
    return release_from("clone", umask=0o022)


@pytest.fixture(scope="session")
def running_server():
    if not can_serve():
        pytest.skip("needs openssh-server, and root with the right to mount")
    with serving() as server:
        yield server


@pytest.fixture
def server(running_server):
    """No test may leave a process of the host's user."""
    running_server.relay.reset()
    yield running_server
    wait_until_empty(running_server.processes)
