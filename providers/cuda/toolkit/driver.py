"""NVIDIA's driver and its GPUs. A child process asks, because a bad driver can crash or hang."""

import ctypes
import os
from collections import Counter
from dataclasses import dataclass

from epforge.sdk import ChildError, HostError, announce, probe

#: The oldest driver for each major version of CUDA.
_OLDEST_DRIVER = {12: 525, 13: 580}
_CAPABILITY_MAJOR, _CAPABILITY_MINOR = 75, 76


@dataclass(frozen=True)
class Gpu:
    name: str
    #: Its compute capability without the dot, such as 86.
    arch: int


@dataclass(frozen=True)
class Driver:
    #: The newest CUDA that it serves, as 1000 * major + 10 * minor.
    cuda: int
    gpus: tuple[Gpu, ...]

    @property
    def version(self) -> str:
        return f"{self.cuda // 1000}.{self.cuda % 1000 // 10}"

    def describe_gpus(self) -> str:
        counts = Counter(self.gpus).items()
        return ", ".join(f"{count} x {gpu.name} (sm_{gpu.arch})" for gpu, count in counts)

    def require_cuda(self, major: int) -> None:
        if self.cuda // 1000 < major:
            raise HostError(
                f"The driver serves CUDA {self.version}, and the SDK is CUDA {major}.",
                f"Install driver {_OLDEST_DRIVER[major]} or later, or name an older toolkit with "
                "--cuda-home.",
            )


def query_driver() -> Driver:
    """A driver with at least one GPU, or a `HostError` that says why there is none."""
    remedy = "Check that `nvidia-smi` lists the GPU."
    if (visible := os.environ.get("CUDA_VISIBLE_DEVICES")) is not None:
        remedy = f"CUDA_VISIBLE_DEVICES is {visible!r}: correct or unset it. {remedy}"
    try:
        driver = probe(_ask)
    except ChildError as error:
        raise HostError(f"NVIDIA's driver {error.message}.", remedy) from None
    except OSError as error:
        if "libcuda.so.1: cannot open" in str(error):
            raise HostError(
                "NVIDIA's driver is not installed.",
                "On a host with a GPU, install it. Start a container with --gpus.",
            ) from None
        raise HostError(f"NVIDIA's driver finds no GPU: {error}.", remedy) from None
    if not driver.gpus:
        raise HostError("NVIDIA's driver finds no GPU: it counts 0.", remedy)
    return driver


def _ask() -> Driver:
    announce("listing GPUs")
    library = ctypes.CDLL("libcuda.so.1")

    def call(name: str, *arguments: object) -> None:
        if status := getattr(library, name)(*arguments):
            text = ctypes.c_char_p()
            library.cuGetErrorName(status, ctypes.byref(text))
            raise OSError(f"{name} failed with {text.value.decode() if text.value else status}")

    def number(name: str, *arguments: object) -> int:
        result = ctypes.c_int()
        call(name, ctypes.byref(result), *arguments)
        return result.value

    call("cuInit", 0)
    gpus = []
    for index in range(number("cuDeviceGetCount")):
        device, name = number("cuDeviceGet", index), ctypes.create_string_buffer(256)
        call("cuDeviceGetName", name, len(name), device)
        major = number("cuDeviceGetAttribute", _CAPABILITY_MAJOR, device)
        minor = number("cuDeviceGetAttribute", _CAPABILITY_MINOR, device)
        gpus.append(Gpu(name.value.decode(errors="replace"), major * 10 + minor))
    return Driver(number("cuDriverGetVersion"), tuple(gpus))
