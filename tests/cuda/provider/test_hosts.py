"""The built library on hosts that lack something, each in a process of its own."""

import ctypes.util
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import lief
import onnx
import onnxruntime
import pytest
from cuda.support import DRIVER_ONLY, LIBRARY_PATH, PROVIDER, cuda_setting
from orchestrator.support import EPFORGE, Result
from support.models import dense_layer

from epforge.base.locations import cache_dir
from epforge.sdk.toolchain import find_compiler

pytestmark = pytest.mark.emulated

HERE = Path(__file__).parent
CRASH = -1
REGISTER = """
import ctypes, sys
from pathlib import Path
from epforge.smoke.plugin import load_plugin
load_plugin(Path(sys.argv[1]), "EpforgeCudaExecutionProvider")
"""
COMPILE = """
nvrtc, program = ctypes.CDLL(sys.argv[2]), ctypes.c_void_p()
source = b"__global__ void clear(float* x) { *x = 0; }"
nvrtc.nvrtcCreateProgram(ctypes.byref(program), source, b"clear.cu", 0, None, None)
sys.exit(nvrtc.nvrtcCompileProgram(program, 0, None))
"""


def run(*command, **variables):
    foreign = (LIBRARY_PATH, "CUDA_HOME", "CUDNN_HOME", "LD_LIBRARY_PATH")
    environment = {name: value for name, value in os.environ.items() if name not in foreign}
    environment["EPFORGE_CACHE_DIR"] = str(cache_dir())
    environment |= {name: str(value) for name, value in variables.items()}
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=900)
    return Result(done.returncode, done.stdout, done.stderr)


def certify(library, *flags, **variables):
    script = [sys.executable, PROVIDER / "certify.py"]
    variables["PYTHONPATH"] = HERE / "offline"
    return run(*script, library, "--no-bench", "--groups", "concurrent", *flags, **variables)


@pytest.fixture
def no_gpu(built, double_folder):
    if built.runtime.kind != "none":
        pytest.skip("this host has a GPU")


def test_nothing_of_nvidias_is_linked(built, double_folder):
    needed = lief.ELF.parse(str(built.library)).libraries
    assert needed
    assert not [name for name in needed if re.match("libcu|libnv", name)]


def test_the_gpu_code_has_every_kernel_that_the_host_build_has(build_dir, double_folder, tmp_path):
    source, nvcc = PROVIDER / "kernels/kernels.cu", cuda_setting(build_dir, "NVCC")
    run(nvcc, "-std=c++17", "-ptx", source, "-o", tmp_path / "kernels.ptx").ok()
    entries = set(re.findall(r"\.entry (\w+)\(", (tmp_path / "kernels.ptx").read_text()))
    host = re.findall(
        rb"(?<!\w)([A-Z][A-Za-z]+_(?:BF|[FIUB])\d+(?:x\d)?)(?=\0)",
        (double_folder / "double.so").read_bytes(),
    )
    assert len(entries) > 50
    assert entries == {name.decode() for name in host}


@pytest.mark.usefixtures("no_gpu")
def test_without_a_gpu_smoke_is_no_pass(build_dir, built, tmp_path):
    unneeded = shutil.ignore_patterns("*.o", "cuda-double", "emulator")
    tree = shutil.copytree(build_dir, tmp_path / "tree", symlinks=True, ignore=unneeded)
    smoke = [*EPFORGE, "smoke", "--providers", "cuda", "--build-dir", tree]
    assert "compiled only: no GPU" in run(*smoke).ok().stdout
    assert json.loads((tree / "report.json").read_bytes())["status"] == "built"
    run(*smoke, "--require-device").fails(3, "no GPU")
    certify(built.library).fails(3, "offers no device", "driver")


@pytest.mark.parametrize(
    ("setting", "value", "words"),
    [
        ("GPUS", 0, "CUDA_VISIBLE_DEVICES"),
        ("DRIVER", 11080, "serves CUDA 11.8"),
        ("ARCH", 35, "--cuda-arch starts at"),
    ],
)
def test_the_library_says_why_it_has_no_device(built, double_folder, setting, value, words):
    variables = {LIBRARY_PATH: double_folder, f"CUDA_DOUBLE_{setting}": value}
    certify(built.library, **variables).fails(3, words)


def test_the_real_libraries_are_found_where_pip_puts_them(
    build_dir, built, double_folder, tmp_path
):
    """They have every function that the provider asks for, or it would offer no device."""
    (tmp_path / "epforge_cuda").mkdir()
    library = shutil.copy(built.library, tmp_path / "epforge_cuda")
    driver = {LIBRARY_PATH: double_folder / DRIVER_ONLY}
    if cuda_setting(build_dir, "SDK_KIND") == "wheels" and built.runtime.kind == "none":
        certify(library, **driver).fails(3, "cannot load libcublasLt", LIBRARY_PATH)
    shutil.copytree(build_dir / "nvidia", tmp_path / "nvidia", symlinks=True)
    certify(library, "--groups", "Dropout", "--out", tmp_path / "out.json", **driver).ok()
    report = json.loads((tmp_path / "out.json").read_bytes())
    assert (report["status"], report["ran_on"]) == ("passed", "emulated")
    assert report["conformance"]["Dropout"]["accepted"] > 0


def test_the_runtime_compiler_that_cudnn_gets_can_compile(build_dir, built, double_folder):
    name = f"libnvrtc.so.{cuda_setting(build_dir, 'MAJOR')}"
    if not Path(cuda_setting(build_dir, "CUBLAS_LIB"), name).exists():
        pytest.skip("this toolkit has no NVRTC")
    driver = {LIBRARY_PATH: double_folder / DRIVER_ONLY}
    run(sys.executable, "-c", REGISTER + COMPILE, built.library, name, **driver).ok()


def test_cudnn_gets_its_own_engines_and_not_another_releases(
    build_dir, built, double_folder, tmp_path
):
    own = Path(cuda_setting(build_dir, "CUDNN_LIB"))
    name = "libcudnn_engines_precompiled.so.9"
    shutil.copy(double_folder / DRIVER_ONLY / "libcuda.so.1", tmp_path / name)
    # As cuDNN asks for them, on its first convolution.
    script = f"{REGISTER}ctypes.CDLL({name!r})\nprint(Path('/proc/self/maps').read_text())"
    variables = {LIBRARY_PATH: double_folder / DRIVER_ONLY, "LD_LIBRARY_PATH": tmp_path}
    maps = run(sys.executable, "-c", script, built.library, **variables).ok().stdout
    assert str((own / name).resolve()) in maps
    assert str(tmp_path) not in maps


def test_a_cudnn_without_its_parts_is_named(build_dir, built, double_folder, tmp_path):
    if ctypes.util.find_library("cudnn_graph"):
        pytest.skip("the system has the parts")
    shutil.copy(Path(cuda_setting(build_dir, "CUDNN_LIB"), "libcudnn.so.9"), tmp_path)
    folders = {LIBRARY_PATH: f"{double_folder / DRIVER_ONLY}:{tmp_path}"}
    certify(built.library, **folders).fails(3, "libcudnn_graph.so.9", "Install all of cuDNN")


def test_a_static_session_ends_without_a_call_to_an_ended_library(
    build_dir, built, double_folder, tmp_path
):
    [runtime] = Path(onnxruntime.__file__).parent.glob("capi/libonnxruntime.so.*")
    program, headers = tmp_path / "program", build_dir / "providers/common/onnxruntime"
    run(*find_compiler(), f"-I{headers}", HERE / "static_session.cc", "-ldl", "-o", program).ok()
    onnx.save(dense_layer(), model := tmp_path / "model.onnx")
    variables = {LIBRARY_PATH: double_folder, "ORT_DISABLE_TELEMETRY": 1}
    assert run(program, runtime, built.library, model, **variables).ok().stdout == "released\n"


def test_certification_goes_on_after_a_crash(built, double_folder, tmp_path):
    variables = {LIBRARY_PATH: double_folder, "CUDA_DOUBLE_cudnnCreate": CRASH}
    flags = ["--groups", "networks", "Neg", "--out", tmp_path / "out.json"]
    assert certify(built.library, *flags, **variables).status == 1
    groups = json.loads((tmp_path / "out.json").read_bytes())["conformance"]
    assert groups["networks"]["failures"] == {"process": "it ended with status -6"}
    assert groups["Neg"]["accepted"] > 0


def test_certification_passes_only_if_every_case_does(built, double_folder):
    assert "passed on" in certify(built.library, **{LIBRARY_PATH: double_folder}).ok().stdout
    variables = {LIBRARY_PATH: double_folder, "CUDA_DOUBLE_cuGraphLaunch": 719}
    done = certify(built.library, **variables)
    assert done.status == 1
    assert "cuGraphLaunch failed" in done.stdout
