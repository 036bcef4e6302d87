"""CANN's C interface through ctypes, typed by the stub headers."""

import ctypes
import itertools
import re
from pathlib import Path

from cann.emulator.control import CORE, Control

STUBS = Path(__file__).parents[3] / "providers/cann/stub"
LAYOUTS = {
    ".": ("ascendcl", "nnopbase", "opapi"),
    "split": ("acl_rt", "nnopbase", "opapi_nn", "opapi_math", "opapi_transformer"),
    "reduced": ("ascendcl", "nnopbase", "opapi"),
}

HOST_TO_HOST, TO_DEVICE, TO_HOST, WITHIN_DEVICE = range(4)
GLOBAL, THREAD_LOCAL, RELAXED = range(3)

INVALID_PARAM = 100000
UNINITIALIZED = 100001
REPEAT_INITIALIZE = 100002
RT_PARAM_INVALID = 107000
INVALID_DEVICE = 107001
NO_CONTEXT = 107002
STREAM_CONTEXT = 107003
UNALIGNED = 107008
STREAM_CAPTURED = 107027
NULL_ARGUMENT = 161001
INVALID_ARGUMENT = 161002
OUT_OF_MEMORY = 207001
NO_DEVICE = 207004
KERNEL_FAULT = 507015
KERNEL_NOT_FOUND = 561003

_C_TYPES = {
    "bool": ctypes.c_bool,
    "double": ctypes.c_double,
    "int8_t": ctypes.c_int8,
    "int64_t": ctypes.c_int64,
    "uint64_t": ctypes.c_uint64,
    "size_t": ctypes.c_size_t,
    **dict.fromkeys(("aclrtContext", "aclrtStream", "aclmdlRI"), ctypes.c_void_p),
}
_copies = itertools.count()


def _read_declarations():
    text = "".join(path.read_text() for path in sorted(STUBS.rglob("*.h"))).replace("const ", "")
    return {
        name: (result, [parameter.split()[0] for parameter in parameters.split(",") if parameter])
        for result, name, parameters in re.findall(r"^(\S+) (acl\w+)\(([^)]*)\);", text, re.M)
    }


# Each function's result and parameter types.
DECLARATIONS = _read_declarations()
OPERATORS = {
    name.removeprefix("aclnn").removesuffix("GetWorkspaceSize")
    for name in DECLARATIONS
    if name.endswith("GetWorkspaceSize")
}


def _c_type(name):
    return ctypes.c_void_p if name.endswith("*") else _C_TYPES.get(name, ctypes.c_int)


class AclError(Exception):
    def __init__(self, code, message):
        super().__init__(f"{code}: {message}")
        self.code = code


class Acl:
    """An emulator of its own: `acl.aclrtFree(p)` calls it, and raises AclError on a failure.

    The emulator keeps its state in its core library, which the loader would share with a provider
    in this process. So the libraries are copied to `folder`, with another soname for the core.
    """

    def __init__(self, built, folder, layout="."):
        soname = f"lib{next(_copies)}".ljust(len(CORE), "_").encode()
        sources = [built / CORE, *(built / layout / f"lib{name}.so" for name in LAYOUTS[layout])]
        self.libraries = {}
        for source in sources:
            copy = folder / source.name
            copy.write_bytes(source.read_bytes().replace(CORE.encode(), soname))
            self.libraries[source.stem.removeprefix("lib")] = ctypes.CDLL(str(copy))
        self.control = Control(folder)

    def exporters(self, name):
        return [stem for stem, library in self.libraries.items() if hasattr(library, name)]

    def unchecked(self, name):
        function = getattr(self.libraries[self.exporters(name)[0]], name)
        result, parameters = DECLARATIONS[name]
        function.restype = ctypes.c_char_p if result == "char*" else _c_type(result)
        function.argtypes = [_c_type(parameter) for parameter in parameters]
        return function

    def __getattr__(self, name):
        if name not in DECLARATIONS:
            raise AttributeError(name)
        function = self.unchecked(name)

        def call(*arguments):
            result = function(*arguments)
            if function.restype is ctypes.c_char_p:
                return result and result.decode()
            if result is None or (function.restype is ctypes.c_int and result != 0):
                raise AclError(result, self.aclGetRecentErrMsg())
            return result

        setattr(self, name, call)
        return call

    def make(self, name, *arguments):
        """Calls a function whose first parameter receives a pointer or a handle."""
        made = ctypes.c_void_p()
        getattr(self, name)(ctypes.byref(made), *arguments)
        return made.value

    def number(self, name):
        """Calls a function whose only parameter receives a number."""
        number = ctypes.c_int32(-1)
        getattr(self, name)(ctypes.byref(number))
        return number.value
