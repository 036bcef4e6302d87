"""NVIDIA's driver and its GPUs. A child process asks, because a bad driver can crash or hang."""

import json
import os
import sys
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from epforge.sdk import HostError, ProgramError, output_of

#: The oldest driver for each major version of CUDA.
_OLDEST_DRIVER = {12: 525, 13: 580}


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
        output = output_of(
            [sys.executable, "-I", "-S", Path(__file__).with_name("driver_child.py")]
        )
    except ProgramError as error:
        raise HostError(f"NVIDIA's driver crashed or hung: {error}.", remedy) from None
    answer = json.loads(output.splitlines()[-1])
    if "libcuda.so.1: cannot open" in answer.get("error", ""):
        raise HostError(
            "NVIDIA's driver is not installed.",
            "On a host with a GPU, install it. Start a container with --gpus.",
        )
    if "error" in answer or not answer["gpus"]:
        raise HostError(
            f"NVIDIA's driver finds no GPU: {answer.get('error', 'it counts 0')}.", remedy
        )
    return Driver(answer["version"], tuple(Gpu(**gpu) for gpu in answer["gpus"]))
