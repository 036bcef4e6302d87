"""Runs pytest as if this processor had fewer instruction sets.

usage: older_processor.py LIBRARY MASK KERNELS PYTEST_ARGUMENTS...

The provider and XNNPACK both ask the library's own copy of cpuinfo. The function `mask` in the
shared object MASK edits what that has found, before either asks. The provider must then choose the
float microkernels named KERNELS.
"""

import ctypes
import subprocess
import sys

import pytest

library, mask, kernels, *arguments = sys.argv[1:]
listing = subprocess.check_output(["nm", "--defined-only", "--demangle", library], text=True)
offsets = {
    name.removeprefix("epforge::xnnpack::x86::"): int(offset, 16)
    for offset, _, name in (line.split(maxsplit=2) for line in listing.splitlines())
}
loaded = ctypes.CDLL(library)
base = ctypes.cast(loaded.CreateEpFactories, ctypes.c_void_p).value - offsets["CreateEpFactories"]

assert ctypes.CFUNCTYPE(ctypes.c_bool)(base + offsets["cpuinfo_initialize"])()
ctypes.CDLL(mask).mask(ctypes.c_void_p(base + offsets["cpuinfo_isa"]))
assert ctypes.CFUNCTYPE(ctypes.c_void_p)(base + offsets["Floats()"])() == base + offsets[kernels]
sys.exit(pytest.main(arguments))
