"""The host double of NVIDIA's libraries: building it, and reading what it saw."""

import ctypes
import multiprocessing
import os
import shutil
import subprocess
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import onnxruntime
from orchestrator.support import cmake_setting

from epforge.base.files import fingerprint, locked, sha256
from epforge.sdk.toolchain import find_compiler
from epforge.smoke.plugin import load_plugin

SOURCES = Path(__file__).with_name("double")
PROVIDER = Path(__file__).parents[2] / "providers/cuda"
LIBRARY_PATH = "EPFORGE_CUDA_LIBRARY_PATH"
NVIDIA = 0x10DE
#: In the double's folder, one with the driver alone.
DRIVER_ONLY = "driver"

# A misaligned access or an overflowing index in a kernel ends the process.
_TRAPS = ["-fsanitize=alignment,signed-integer-overflow", "-fsanitize-undefined-trap-on-error"]
_FLAGS = ["-std=c++17", "-O1", "-fPIC", "-Wall", "-Wextra", "-Werror", *_TRAPS]


def cuda_setting(build_dir, name):
    return cmake_setting(build_dir, f"EPFORGE_CUDA_{name}")


def upload(array, device=0):
    create = onnxruntime.OrtValue.ortvalue_from_shape_and_type
    value = create(list(array.shape), array.dtype.type, "gpu", device, NVIDIA)
    onnxruntime.copy_tensors([onnxruntime.OrtValue.ortvalue_from_numpy(array)], [value])
    return value


def build_double(build_dir):
    """A folder in which the double has the names of the driver, cuBLASLt and cuDNN."""
    major = cuda_setting(build_dir, "MAJOR")
    cublas = Path(cuda_setting(build_dir, "CUBLAS_LIB"), f"libcublasLt.so.{major}")
    cudnn = Path(cuda_setting(build_dir, "CUDNN_LIB"), "libcudnn.so.9")
    includes = [cuda_setting(build_dir, "INCLUDE"), build_dir / "providers/cuda/include"]
    compiler = find_compiler()
    flags = [*_FLAGS, *(f"-isystem{folder}" for folder in includes), f"-I{PROVIDER / 'kernels'}"]
    # A lookup in the double goes on to the real libraries for whatever it does not define.
    real = ["-Wl,--no-as-needed", cublas, cudnn, f"-Wl,-rpath,{cublas.parent}:{cudnn.parent}"]
    files = [*SOURCES.iterdir(), *(PROVIDER / "kernels").glob("*.[hc]*")]
    key = fingerprint(compiler, flags, real, sorted(map(sha256, files)))
    folder = build_dir / "cuda-double" / key[:12]

    def run(*words):
        subprocess.run([*compiler, *words], cwd=folder, check=True)

    with locked(build_dir / "cuda-double.lock", lambda: None):
        if not (folder / "libcuda.so.1").exists():
            shutil.rmtree(folder.parent, ignore_errors=True)
            (folder / DRIVER_ONLY).mkdir(parents=True)
            run(*flags, "-c", *SOURCES.glob("*.cc"))
            link = ["-shared", "-Wl,-Bsymbolic", "driver.o", "kernels.o"]
            run(*link, "-o", f"{DRIVER_ONLY}/libcuda.so.1")
            run(*link, "cublas.o", "cudnn.o", *real, "-o", "double.so")
            for name in (cublas.name, cudnn.name, "libcuda.so.1"):
                (folder / name).symlink_to("double.so")
    return folder


class Double:
    def __init__(self, folder):
        self.folder = folder
        self._library = ctypes.CDLL(str(folder / "double.so"))
        self._library.DoubleCount.restype = ctypes.c_int64
        self._library.DoubleViolations.restype = ctypes.c_char_p

    def count(self, name):
        """The calls of a function so far, or the "device bytes" that are allocated."""
        return self._library.DoubleCount(name.encode())

    def calls_during(self, work, *names):
        before = [self.count(name) for name in names]
        work()
        return {name: self.count(name) - n for name, n in zip(names, before, strict=True)}

    def violations(self):
        return self._library.DoubleViolations().decode().splitlines()

    @contextmanager
    def set(self, **settings):
        """A function's name takes the status that it fails with."""
        variables = {f"CUDA_DOUBLE_{name}": str(value) for name, value in settings.items()}
        os.environ.update(variables)
        try:
            yield
        finally:
            for name in variables:
                del os.environ[name]


def in_new_process(built, double, function, *arguments):
    """`function(plugin, double, *arguments)`, where nothing has been tuned yet."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        target = built.library, built.provider_name, double.folder
        return pool.submit(_call, *target, function, arguments).result()


def _call(library, name, folder, function, arguments):
    os.environ[LIBRARY_PATH] = str(folder)
    return function(load_plugin(library, name), Double(folder), *arguments)
