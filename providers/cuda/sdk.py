"""Finds or fetches CUDA, cuBLAS and cuDNN to compile against, and the GPU to run on."""

import argparse
import os
from contextlib import suppress
from pathlib import Path

from epforge.sdk import (
    Certification,
    Check,
    HostError,
    HostSdk,
    Preparation,
    Prepared,
    Runtime,
    Sdk,
)

from .toolkit import wheels
from .toolkit.architectures import DEFAULT, choose_architectures, parse_architectures
from .toolkit.discovery import select_sdk
from .toolkit.driver import query_driver

_LIBRARY_PATH = "EPFORGE_CUDA_LIBRARY_PATH"

HOST_OPTIONS = ("cuda_arch",)

gather_sdk = wheels.gather


def add_arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("CUDA")
    group.add_argument(
        "--cuda-home",
        metavar="DIR",
        help="the CUDA toolkit (default: CUDA_HOME, the system's, else NVIDIA's wheels)",
    )
    group.add_argument(
        "--cudnn-home",
        metavar="DIR",
        help="cuDNN (default: CUDNN_HOME, the system's, else NVIDIA's wheel)",
    )
    group.add_argument(
        "--cuda-sdk",
        type=str.lower,
        choices=("auto", "toolkit", "wheels"),
        default="auto",
        help="toolkit downloads nothing, and wheels uses nothing that is installed (default: "
        "wheels for whatever is not installed)",
    )
    group.add_argument(
        "--cuda-arch",
        type=parse_architectures,
        metavar="LIST",
        help="the GPUs to compile for, with PTX for later ones (default: this host's, else "
        f"{','.join(map(str, DEFAULT))})",
    )


def find_sdk(options: argparse.Namespace) -> Sdk:
    selection = select_sdk(options)
    toolkit, cublas, cudnn = selection.toolkit, selection.cublas, selection.cudnn
    defines = {
        "EPFORGE_CUDA_NVCC": toolkit.file,
        "EPFORGE_CUDA_INCLUDE": toolkit.include,
        "EPFORGE_CUDA_MAJOR": toolkit.major,
        "EPFORGE_CUDA_CUBLAS_INCLUDE": cublas.include,
        "EPFORGE_CUDA_CUBLAS_LIB": cublas.file.parent,
        "EPFORGE_CUDA_CUDNN_INCLUDE": cudnn.include,
        "EPFORGE_CUDA_CUDNN_LIB": cudnn.file.parent,
    }
    return Sdk(
        "wheels" if toolkit.wheels else "toolkit",
        toolkit.home,
        f"{toolkit.version}+cudnn{cudnn.version}",
        {name: str(value) for name, value in defines.items()},
        needs=wheels.describe(selection.downloads) if selection.downloads else "",
    )


def prepare_sdk(options: argparse.Namespace, sdk: Sdk, job: Preparation) -> Prepared:
    selection = select_sdk(options)
    wheels.install(selection.downloads, job)
    # The pinned compiler is the one that releases use.
    portable = job.toolchain.prefix is not None
    chosen = choose_architectures(options.cuda_arch, selection.toolkit.file, portable=portable)
    return Prepared(cmake_defines={"EPFORGE_CUDA_ARCHITECTURES": ";".join(map(str, chosen))})


def find_runtime(options: argparse.Namespace, sdk: Sdk, build_dir: Path) -> Runtime:
    defines = sdk.cmake_defines
    try:
        driver = query_driver()
        driver.require_cuda(int(defines["EPFORGE_CUDA_MAJOR"]))
    except HostError as error:
        return Runtime("none", f"no GPU. {error.message}")
    # A wheel is tested without its dependencies. The user's own folders come first.
    folders = [defines[f"EPFORGE_CUDA_{name}_LIB"] for name in ("CUBLAS", "CUDNN")]
    # With --host, those are another machine's. `runtime_files` will arrive in these.
    links = (f"cu{defines['EPFORGE_CUDA_MAJOR']}", "cudnn")
    folders += [str(build_dir / "nvidia" / name / "lib") for name in links]
    folders.insert(0, os.environ.get(_LIBRARY_PATH, ""))
    environment = {_LIBRARY_PATH: os.pathsep.join(filter(None, folders))}
    return Runtime("hardware", f"{driver.describe_gpus()}, CUDA {driver.version}", environment)


def find_host_sdk(options: argparse.Namespace) -> HostSdk:
    with suppress(HostError):
        present = ",".join(sorted({str(gpu.arch) for gpu in query_driver().gpus}))
        return HostSdk({"cuda_arch": options.cuda_arch or present})
    return HostSdk()


def runtime_files(build_dir: Path) -> list[Path]:
    """cuBLASLt, cuDNN and the compiler that cuDNN loads, by the names that are asked for."""
    names = ("libcublasLt.so.*", "libcudnn*.so.*", "libnvrtc*.so.*")
    return [path for name in names for path in build_dir.glob(f"nvidia/*/lib/{name}")]


def find_certification() -> Certification:
    try:
        chips = tuple(gpu.name for gpu in query_driver().gpus)
    except HostError:  # EPFORGE_CUDA_LIBRARY_PATH may lead the library to another driver.
        chips = ()
    return Certification(
        chips, tf32_option="use_tf32", full_bench=True, capture_option="enable_cuda_graph"
    )


def diagnose(options: argparse.Namespace) -> list[Check]:
    from .toolkit.checks import examine  # A build never needs it.

    return examine(options)
