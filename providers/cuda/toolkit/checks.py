"""The CUDA section of `epforge doctor`."""

import argparse
import ctypes
from collections.abc import Iterator
from pathlib import Path
from typing import Literal

from epforge.sdk import (
    Check,
    ChildError,
    EpforgeError,
    HostError,
    announce,
    probe,
)

from .architectures import OLDEST, known_to
from .discovery import Part, Selection, select_sdk
from .driver import query_driver
from .wheels import describe

_OLDEST_FOR_CUDA_13 = 75


def examine(options: argparse.Namespace) -> list[Check]:
    try:
        selection = select_sdk(options)
    except EpforgeError as error:
        return [Check("SDK", "failed", error.message, error.hint), *_check_gpus(options, None)]
    remedy = "NVIDIA's wheels are used instead."
    return [
        *(Check("Installed toolkit", "warning", f"{note}.", remedy) for note in selection.notes),
        *(_check_part(name, part, selection) for name, part in selection.parts.items()),
        *_check_gpus(options, selection),
    ]


def _check_part(name: str, part: Part, selection: Selection) -> Check:
    if part.wheels and not part.file.exists():
        return Check(name, "ok", f"{part.version}: a build downloads {describe([part.wheels])}")
    try:
        if part is selection.toolkit:
            known_to(part.file)
        elif part is selection.cudnn:
            _check_cudnn(part, selection.toolkit)
    except HostError as error:
        return Check(name, "failed", error.message, error.hint)
    origin = "NVIDIA's wheels in " if part.wheels else ""
    return Check(name, "ok", f"{part.version}, from {origin}{part.home}")


def _check_cudnn(cudnn: Part, toolkit: Part) -> None:
    remedy = f"Install cuDNN for CUDA {toolkit.major}, or use --cuda-sdk wheels."
    try:
        major = probe(_cuda_version_of_cudnn, cudnn.file) // 1000
    except (ChildError, OSError) as error:
        raise HostError(f"{cudnn.file} does not load: {error}.", remedy) from None
    if major != toolkit.major:
        message = f"{cudnn.file} is for CUDA {major}, and the toolkit is {toolkit.version}."
        raise HostError(message, remedy)


def _cuda_version_of_cudnn(library: Path) -> int:
    """cuDNN loads its parts on the first call, so asking a question shows one that is missing."""
    announce("loading its parts")
    function = ctypes.CDLL(str(library)).cudnnGetCudartVersion
    function.restype = ctypes.c_size_t
    return int(function())


def _check_gpus(options: argparse.Namespace, selection: Selection | None) -> Iterator[Check]:
    # A build needs neither a driver nor a GPU.
    lacking: Literal["failed", "warning"] = "failed" if options.require_device else "warning"
    try:
        driver = query_driver()
        if selection:
            driver.require_cuda(selection.toolkit.major)
    except HostError as error:
        yield Check("Driver", lacking, error.message, error.hint)
        return
    yield Check("Driver", "ok", f"serves CUDA {driver.version}")
    oldest = _OLDEST_FOR_CUDA_13 if selection and selection.toolkit.major >= 13 else OLDEST
    if max(gpu.arch for gpu in driver.gpus) < oldest:
        detail = f"{driver.describe_gpus()}, where sm_{oldest} is the oldest that is supported."
        remedy = f"Use a newer GPU. For sm_{OLDEST}, name a toolkit of CUDA 12 with --cuda-home."
        yield Check("GPUs", lacking, detail, remedy)
    else:
        yield Check("GPUs", "ok", driver.describe_gpus())
