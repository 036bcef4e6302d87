"""A host with no CUDA, to which a test adds installations and a driver."""

import argparse
import subprocess

import pytest
from orchestrator.support import script

from epforge.sdk.toolchain import find_compiler
from providers.cuda import sdk
from providers.cuda.toolkit import discovery

DRIVER = """
#include <cstdlib>
#include <cstring>
int Get(const char* name) { return std::atoi(std::getenv(name)); }
extern "C" {
int cuInit(int) { return Get("FAKE_ARCH") < 0 ? std::abort(), 0 : Get("FAKE_ARCH") ? 0 : 100; }
int cuGetErrorName(int, const char** name) { return *name = "CUDA_ERROR_NO_DEVICE", 0; }
int cuDriverGetVersion(int* version) { return *version = Get("FAKE_CUDA"), 0; }
int cuDeviceGetCount(int* count) { return *count = 2, 0; }
int cuDeviceGet(int* device, int ordinal) { return *device = ordinal, 0; }
int cuDeviceGetName(char* name, int, int) { return std::strcpy(name, "Fake GPU"), 0; }
int cuDeviceGetAttribute(int* value, int attribute, int) {
  return *value = attribute == 75 ? Get("FAKE_ARCH") / 10 : Get("FAKE_ARCH") % 10, 0;
}
size_t cudnnGetCudartVersion() { return 13000; }
}
"""


@pytest.fixture(scope="session")
def fake_library(tmp_path_factory):
    """It passes for the driver, and for a cuDNN of CUDA 13."""
    library = tmp_path_factory.mktemp("driver") / "libcuda.so.1"
    command = [*find_compiler(), "-shared", "-fPIC", "-xc++", "-", "-o", library]
    subprocess.run(command, input=DRIVER, text=True, check=True)
    return library


class Host:
    def __init__(self, folder, patch, library):
        self.folder, self._patch, self._library = folder, patch, library
        self.system, self.usr = folder / "usr/local/cuda", folder / "usr"

    def options(self, *flags, require_device=False):
        parser = argparse.ArgumentParser(exit_on_error=False)
        sdk.add_arguments(parser)
        parser.set_defaults(require_device=require_device)
        return parser.parse_args(map(str, flags))

    def _write(self, path, text):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        return path

    def add_toolkit(self, home, major=13, *, cublas=True):
        known = "compute_61 compute_75 compute_80 compute_86 compute_90 compute_100 compute_120"
        script(self._write(home / "bin/nvcc", ""), f"echo {known}")
        self._write(home / "include/cuda.h", f"#define CUDA_VERSION {major}020\n")
        if cublas:
            macros = zip(("MAJOR", "MINOR", "PATCH"), (major, 1, 0), strict=True)
            text = "".join(f"#define CUBLAS_VER_{name} {n}\n" for name, n in macros)
            self._write(home / "include/cublas_api.h", text)
            self._write(home / f"lib64/libcublasLt.so.{major}", "")
        return home

    def add_cudnn(self, home, major=9, *, below=""):
        macros = zip(("MAJOR", "MINOR", "PATCHLEVEL"), (major, 8, 0), strict=True)
        text = "".join(f"#define CUDNN_{name} {n}\r\n" for name, n in macros)
        self._write(home / "include" / below / "cudnn_version.h", text)
        library = self._write(home / "lib" / below / f"libcudnn.so.{major}", "")
        library.write_bytes(self._library.read_bytes())
        return home

    def set_gpus(self, arch, cuda=13000):
        """With 0 the driver sees none, and with -1 it crashes."""
        self._patch.setenv("FAKE_ARCH", str(arch))
        self._patch.setenv("FAKE_CUDA", str(cuda))


@pytest.fixture
def host(tmp_path, monkeypatch, fake_library):
    host = Host(tmp_path / "主 机", monkeypatch, fake_library)
    for name in ("CUDA_HOME", "CUDNN_HOME", "CUDA_VISIBLE_DEVICES"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("PATH", str(host.folder / "bin"))
    monkeypatch.setenv("EPFORGE_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("LD_LIBRARY_PATH", str(fake_library.parent))
    monkeypatch.setattr(discovery, "SYSTEM_TOOLKITS", (host.system,))
    monkeypatch.setattr(discovery, "SYSTEM_PREFIXES", (host.usr,))
    host.set_gpus(0)
    return host
