"""Which GPUs the kernels are compiled for."""

import argparse
import re
from pathlib import Path

from epforge.sdk import HostError, ProgramError, UsageError, output_of

from .driver import query_driver

#: One for each major version from Turing to Blackwell. Its machine code serves the later minors.
DEFAULT = (75, 80, 90, 100, 120)
#: Volta. The kernels take their arguments as grid constants.
OLDEST = 70


def parse_architectures(text: str) -> str:
    """From `80,90`, `8.0 9.0` or `sm_80;sm_90` to `80,90`."""
    words = [word for word in re.split(r"[,;\s]+", text.lower()) if word]
    found = [re.fullmatch(r"(?:sm_?)?([1-9]\d?)\.?(\d)", word, re.ASCII) for word in words]
    if not found or not all(found):
        raise argparse.ArgumentTypeError(f"{text!r} is not a list of architectures such as 80,90")
    return ",".join(map(str, sorted({int(match[1] + match[2]) for match in found if match})))


def known_to(nvcc: Path) -> list[int]:
    try:
        output = output_of([nvcc, "--list-gpu-arch"])
    except ProgramError as error:
        raise HostError(
            f"{nvcc} does not run: {error}.", "Install it again, or use --cuda-sdk wheels."
        ) from None
    listed = map(int, re.findall(r"compute_(\d+)\b", output))
    return sorted(arch for arch in listed if arch >= OLDEST)


def choose_architectures(given: str | None, nvcc: Path, *, portable: bool) -> list[int]:
    """A portable build is for other hosts, and so ignores this one's GPUs."""
    known = known_to(nvcc)
    if given:
        wanted = list(map(int, given.split(",")))
        if unknown := [arch for arch in wanted if arch not in known]:
            raise UsageError(
                f"--cuda-arch has {unknown[0]}, for which {nvcc} cannot compile the kernels.",
                f"The architectures are {', '.join(map(str, known))}.",
            )
        return wanted
    present = set() if portable else _of_this_host()
    # The PTX of the oldest serves a GPU that is newer than the toolkit.
    return sorted(present.intersection(known) or set(DEFAULT).intersection(known))


def _of_this_host() -> set[int]:
    try:
        return {gpu.arch for gpu in query_driver().gpus}
    except HostError:
        return set()
