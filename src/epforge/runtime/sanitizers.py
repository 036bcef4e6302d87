"""What it takes to run a sanitized library in a stock Python with a stock ONNX Runtime."""

import os
import re
from pathlib import Path

from epforge.base.errors import HostError, UsageError
from epforge.base.programs import run
from epforge.base.text import split_list, suggest

SANITIZERS = ("address", "thread", "undefined")

_OPTIONS = {
    # Python frees little at exit, which would bury a real leak. A request for too much memory
    # must fail as it does without the sanitizer, because providers are tested on that.
    "address": ("ASAN_OPTIONS", "detect_leaks=0:allocator_may_return_null=1"),
    "thread": ("TSAN_OPTIONS", "halt_on_error=1:allocator_may_return_null=1:die_after_fork=0"),
    "undefined": ("UBSAN_OPTIONS", "print_stacktrace=1"),
}
_RUNTIMES = {"address": "libasan", "thread": "libtsan"}


def parse_sanitizers(text: str) -> str:
    """The value of --sanitize in its one spelling, such as "address,undefined"."""
    names = sorted(split_list([text]))
    for name in names:
        if name not in SANITIZERS:
            raise UsageError(f"Unknown sanitizer {name!r}.", suggest(name, SANITIZERS, "choices"))
    if "address" in names and "thread" in names:
        raise UsageError(
            "The address and thread sanitizers exclude each other.", "Build once with each."
        )
    return ",".join(names)


def child_environment(sanitize: str, library: Path) -> dict[str, str]:
    """What to add to the environment of a process that loads `library`."""
    names = split_list([sanitize])
    environment = {}
    for variable, options in (_OPTIONS[name] for name in names):
        # The user's own options come last, and so win.
        environment[variable] = _join(options, *os.environ.get(variable, "").split(":"))
    if "thread" in names:
        # NumPy's BLAS and ORT are not instrumented, so their pools' threads would look like races.
        environment |= {"OPENBLAS_NUM_THREADS": "1", "ORT_INTRA_OP_NUM_THREADS": "1"}

    if runtimes := [_RUNTIMES[name] for name in names if name in _RUNTIMES]:
        needed = _needed_libraries(library)
        if runtimes[0] not in needed:
            raise HostError(
                f"{library} does not find the sanitizer's runtime, {runtimes[0]}.",
                "Build it with GCC and --sanitize, and install that GCC's runtime.",
            )
        # The runtime must be loaded first. It looks for __cxa_throw as it starts, and Python has
        # no C++ library: without one, the first exception would end the process.
        preload = [needed[runtimes[0]], needed.get("libstdc++", "libstdc++.so.6")]
        environment["LD_PRELOAD"] = _join(*preload, *os.environ.get("LD_PRELOAD", "").split(":"))
    return environment


def _join(*parts: str) -> str:
    return ":".join(dict.fromkeys(filter(None, ":".join(parts).split(":"))))


def _needed_libraries(library: Path) -> dict[str, str]:
    """The loader's answer, because another GCC's runtime would not match the library."""
    environment = {name: value for name, value in os.environ.items() if name != "LD_PRELOAD"}
    listing = run(["ldd", library], environment).stdout
    return dict(re.findall(r"^\s*(\S+?)\.so\S* => (/.+) \(", listing, re.MULTILINE))
