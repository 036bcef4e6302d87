import shutil
import subprocess

import pytest
from cann.toolkit.machine import Machine, install_old

from epforge.sdk.toolchain import find_compiler

# Like the real runtime, it needs the driver's library. Unlike the emulator, it can crash and hang.
RUNTIME = r"""
#include <unistd.h>
#include <cstdio>
#include <cstdlib>
#include <cstring>

static bool Is(const char* behaviour) {
  const char* value = std::getenv("FAKE_RUNTIME");
  return value && !std::strcmp(value, behaviour);
}
static bool device_is_set = false;

extern "C" {
int halDeviceCount();
int aclInit(const char*) {
  if (const char* trace = std::getenv("FAKE_TRACE")) std::fclose(std::fopen(trace, "w"));
  std::puts("[INFO] a log line on standard output");
  if (Is("crash")) std::abort();
  if (Is("exit")) _exit(0);
  if (Is("hang")) pause();
  return 0;
}
int aclrtGetDeviceCount(unsigned* count) {
  *count = Is("empty") ? 0 : halDeviceCount();
  return Is("busy") ? 507899 : 0;
}
int aclrtSetDevice(int) {
  device_is_set = true;
  return 0;
}
const char* aclrtGetSocName() {
  if (Is("nameless") || (Is("late name") && !device_is_set)) return nullptr;
  const char* chip = std::getenv("FAKE_CHIP");
  return chip ? chip : "Ascend910B4";
}
const char* aclGetRecentErrMsg() { return "EL0005: The resources\n are busy."; }
}
"""


@pytest.fixture
def machine(tmp_path):
    return Machine(tmp_path.resolve() / "a machine 昇腾")


@pytest.fixture(scope="session")
def compiler():
    return find_compiler()


@pytest.fixture(scope="session")
def libraries(tmp_path_factory, compiler):
    """A runtime, a driver with two devices, and a link-only driver with none."""
    folder = tmp_path_factory.mktemp("libraries")
    for name, source, flags in (
        ("libascend_hal.so", 'extern "C" int halDeviceCount() { return 2; }', []),
        ("link_only.so", 'extern "C" int halDeviceCount() { return 0; }', []),
        ("runtime.so", RUNTIME, ["-L.", "-lascend_hal"]),
    ):
        command = [*compiler, "-shared", "-fPIC", "-x", "c++", "-", "-o", name, *flags]
        subprocess.run(command, input=source, text=True, cwd=folder, check=True)
    return folder


@pytest.fixture
def make_runnable(libraries):
    """Replaces an install's empty runtime and link-only driver with ones that load."""

    def replace_libraries(home):
        [runtime] = (home / "lib64").glob("liba*.so")
        shutil.copy(libraries / "runtime.so", runtime)
        shutil.copy(libraries / "link_only.so", home / "devlib/libascend_hal.so")
        return home

    return replace_libraries


@pytest.fixture
def server(machine, libraries):
    """A machine with device nodes and a driver, but no toolkit yet."""
    machine.add_nodes()
    machine.add_driver(libraries / "libascend_hal.so")
    return machine


@pytest.fixture
def home(server, make_runnable):
    """A sound toolkit on `server`."""
    return make_runnable(install_old(server.system))
