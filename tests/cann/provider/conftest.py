"""The CANN provider, the emulator under it, and a process of its own for a test that needs one."""

import gc
import os
import subprocess
import sys

import pytest
from cann.emulator.control import Control
from cann.provider.support import Host, is_a2_or_a3

from epforge.runtime.built import read_built_providers
from epforge.smoke.plugin import load_plugin

IN_CHILD = "EPFORGE_TEST_IN_CHILD"
#: Ends a deadlock. It is no measure of speed.
CHILD_TIME_LIMIT = 900


@pytest.fixture(scope="session")
def built(build_dir):
    return read_built_providers(build_dir).get("cann") or pytest.skip("cann was not built")


@pytest.fixture
def delegated(request, built):
    """Whether the test runs in a child. Its fixtures then do nothing here.

    A process loads CANN once. So a test that sets CANN up needs a child, and so does a test on the
    emulator when this process may have loaded a real CANN.
    """
    emulated = request.node.get_closest_marker("emulated")
    if "host" in request.fixturenames or "emulator" in request.fixturenames:
        assert emulated, "a test that uses the emulator must be marked `emulated`"
    needs_child = "host" in request.fixturenames or (emulated and built.runtime.kind != "emulated")
    return bool(needs_child) and IN_CHILD not in os.environ


@pytest.hookimpl(tryfirst=True)
def pytest_pyfunc_call(pyfuncitem):
    if not pyfuncitem.funcargs["delegated"]:
        return None
    scratch = pyfuncitem.funcargs["tmp_path"] / "child"
    command = [sys.executable, "-m", "pytest", pyfuncitem.nodeid, f"--basetemp={scratch}"]
    done = subprocess.run(
        [*command, "-q", "--capture=sys", "-p", "no:cacheprovider"],
        cwd=pyfuncitem.config.rootpath,
        env=os.environ | {IN_CHILD: "1", "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        errors="replace",
        timeout=CHILD_TIME_LIMIT,
    )
    if done.returncode == 0 and "1 skipped" in done.stdout:
        pytest.skip(next(line for line in done.stdout.splitlines() if line.startswith("SKIPPED")))
    # The status also shows a crash at exit.
    if done.returncode != 0 or "1 passed" not in done.stdout:
        pytest.fail(f"The child ended with status {done.returncode}.\n{done.stdout}", pytrace=False)
    return True


@pytest.fixture(autouse=True)
def control(request, build_dir, built, delegated, tmp_path):
    """Fails any test in which the provider broke one of CANN's rules. On hardware it is None."""
    if delegated or (built.runtime.kind != "emulated" and IN_CHILD not in os.environ):
        yield None
        return
    control = Control(build_dir / "emulator/cann")
    if "emulator" in request.fixturenames:
        gc.collect()  # An earlier test's session must not end while calls are being counted.
    control.reset()
    yield control
    assert control.violations() == []


@pytest.fixture
def emulator(control):
    """The controls of the emulator that `cann` or `host` runs on."""
    return control


@pytest.fixture
def host(build_dir, built, control):
    """A new process with an emulated Ascend910B3, in which nothing has loaded CANN yet."""
    return control and Host(built, build_dir / "emulator/cann", control)


@pytest.fixture
def cann(build_dir, built, control, delegated):
    """The provider, on the device if there is one and the test is not marked `emulated`."""
    if delegated:
        return None
    if built.runtime.kind != "emulated" and control:
        return Host(built, build_dir / "emulator/cann", control).load()
    if built.runtime.kind == "none":
        pytest.skip(f"compiled only: {built.runtime.description}")
    os.environ.update(built.runtime.environment)
    return load_plugin(built.library, built.provider_name)


@pytest.fixture
def a2(cann):
    """The provider, for a test that counts the fused operators which a 310P lacks."""
    if cann and not is_a2_or_a3(cann):
        pytest.skip(f"{cann.chip} has no fused operators")
    return cann
