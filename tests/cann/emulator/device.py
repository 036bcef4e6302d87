"""Runs operators on numpy arrays, as a correct caller of CANN does."""

import ctypes
import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

import numpy as np
import pytest
from cann.emulator.acl import DECLARATIONS, TO_DEVICE, TO_HOST, AclError

TYPES = {
    "float32": 0,
    "float16": 1,
    "int8": 2,
    "int32": 3,
    "uint8": 4,
    "int16": 6,
    "uint16": 7,
    "int64": 9,
    "float64": 11,
    "bool": 12,
    "bfloat16": 27,
    "int4": 29,
}
FLOATS = ("float32", "float16")
REALS = (*FLOATS, "float64")
NUMBERS = (*REALS, "int8", "uint8", "int16", "int32", "int64")
ALL_TYPES = (*NUMBERS, "bool")

NCHW, ND, NCDHW, NCL = 0, 2, 30, 47


@dataclass
class Out:
    """An output that `Device.run` allocates and returns."""

    shape: tuple
    dtype: object = "float32"


@dataclass
class Tensor:
    handle: int
    address: int
    shape: tuple
    dtype: object


@dataclass
class Executor:
    name: str
    handle: int
    workspace: int
    workspace_size: int


def integers(values):
    return (ctypes.c_int64 * len(values))(*values)


class Device:
    """A context with a stream. `close` releases them, and all that was made through it."""

    def __init__(self, acl, device_id=0):
        self.acl = acl
        self.control = acl.control
        with ExitStack() as self._owned:
            self.context = acl.make("aclrtCreateContext", device_id)
            self._own(self.context, "aclrtDestroyContext")
            self.stream = self.new_stream()
            self._owned = self._owned.pop_all()

    def close(self):
        with self._owned:
            self.acl.aclrtSetCurrentContext(self.context)

    def _own(self, handle, release):
        self._owned.callback(getattr(self.acl, release), handle)
        return handle

    def new_stream(self):
        return self._own(self.acl.make("aclrtCreateStream"), "aclrtDestroyStream")

    def synchronize(self):
        self.acl.aclrtSynchronizeStream(self.stream)

    def allocate(self, size):
        return self._own(self.acl.make("aclrtMalloc", size, 0), "aclrtFree") if size else None

    def pinned(self, size):
        address = self._own(self.acl.make("aclrtMallocHost", size), "aclrtFreeHost")
        return np.ctypeslib.as_array((ctypes.c_uint8 * size).from_address(address))

    def write(self, address, array):
        dense = np.ascontiguousarray(array)
        if dense.size:
            self.acl.aclrtMemcpy(address, dense.nbytes, dense.ctypes.data, dense.nbytes, TO_DEVICE)

    def read(self, tensor):
        array = np.empty(tensor.shape, tensor.dtype)
        if size := array.nbytes:
            self.acl.aclrtMemcpy(array.ctypes.data, size, tensor.address, size, TO_HOST)
        return array

    def describe(
        self, address, shape, dtype="float32", *, strides=None, offset=0, stored=None, label=None
    ):
        """Like `view`, but the caller destroys the tensor."""
        storage = shape if stored is None else np.atleast_1d(stored)
        handle = self.acl.aclCreateTensor(
            integers(shape),
            len(shape),
            TYPES[str(dtype)],
            strides and integers(strides),
            offset,
            {3: NCL, 4: NCHW, 5: NCDHW}.get(len(shape), ND) if label is None else label,
            integers(storage),
            len(storage),
            address,
        )
        return Tensor(handle, address, shape, dtype)

    def view(self, *arguments, **layout):
        tensor = self.describe(*arguments, **layout)
        self._own(tensor.handle, "aclDestroyTensor")
        return tensor

    def empty(self, shape, dtype="float32", **layout):
        return self.view(self.allocate(np.empty(shape, dtype).nbytes), shape, dtype, **layout)

    def tensor(self, array, **layout):
        tensor = self.empty(array.shape, array.dtype, **layout)
        self.write(tensor.address, array)
        return tensor

    def tensor_list(self, arrays, label=None):
        with ExitStack() as loose:
            handles = []
            for array in arrays:
                address = self.allocate(array.nbytes)
                self.write(address, array)
                handles.append(self.describe(address, array.shape, array.dtype, label=label).handle)
                loose.callback(self.acl.aclDestroyTensor, handles[-1])
            made = self.acl.aclCreateTensorList(integers(handles), len(handles))
            loose.pop_all()
        return self._own(made, "aclDestroyTensorList")

    def _argument(self, kind, value):
        if value is None:
            return value
        match kind:
            case "aclTensor*":
                return (value if isinstance(value, Tensor) else self.tensor(value)).handle
            case "aclScalar*":
                array = np.array(value, "float32" if type(value) is float else None)
                scalar = self.acl.aclCreateScalar(array.ctypes.data, TYPES[array.dtype.name])
                return self._own(scalar, "aclDestroyScalar")
            case "aclIntArray*":
                array = self.acl.aclCreateIntArray(integers(value), len(value))
                return self._own(array, "aclDestroyIntArray")
            case "aclTensorList*":
                return value if isinstance(value, int) else self.tensor_list(value)
            case "aclDataType":
                return TYPES[np.dtype(value).name]
        return value

    def prepare(self, operator, *arguments):
        name = f"aclnn{operator}"
        kinds = DECLARATIONS[f"{name}GetWorkspaceSize"][1][:-2]
        converted = [self._argument(*pair) for pair in zip(kinds, arguments, strict=True)]
        size, handle = ctypes.c_uint64(), ctypes.c_void_p()
        prepare = getattr(self.acl, f"{name}GetWorkspaceSize")
        prepare(*converted, ctypes.byref(size), ctypes.byref(handle))
        with ExitStack() as unused:
            unused.callback(self.acl.aclDestroyAclOpExecutor, handle)
            workspace = self.allocate(size.value)
            unused.pop_all()
        return Executor(name, handle.value, workspace, size.value)

    def launch(self, executor, stream=None):
        getattr(self.acl, executor.name)(
            executor.workspace, executor.workspace_size, executor.handle, stream or self.stream
        )

    def enqueue(self, operator, *arguments):
        self.launch(self.prepare(operator, *arguments))

    def run(self, operator, *arguments):
        """Returns the array of each `Out`, or the only one."""
        made = [self.empty(a.shape, a.dtype) if isinstance(a, Out) else a for a in arguments]
        self.enqueue(operator, *made)
        self.synchronize()
        outputs = [self.read(t) for t, a in zip(made, arguments, strict=True) if isinstance(a, Out)]
        return outputs[0] if len(outputs) == 1 else outputs

    def check(self, operator, *arguments, expected, after=(), atol=0):
        """Compares with a reference. The output goes between `arguments` and `after`."""
        expected = np.asarray(expected)
        result = self.run(operator, *arguments, Out(expected.shape, expected.dtype), *after)
        if expected.dtype.kind == "f":
            rtol = 4 * np.finfo(expected.dtype).eps
            np.testing.assert_allclose(result, expected, rtol=rtol, atol=atol, strict=True)
        else:
            np.testing.assert_array_equal(result, expected, strict=True)


@contextmanager
def declined(code, words):
    """The block fails in a way that a correct caller can meet too."""
    with pytest.raises(AclError, match=re.escape(words)) as caught:
        yield
    assert caught.value.code == code


@contextmanager
def violation(emulator, code, words):
    """The block fails, and the emulator records that the caller broke a rule."""
    assert emulator.control.violations() == []
    with declined(code, words):
        yield
    (recorded,) = emulator.control.violations()
    assert words in recorded
    emulator.control.reset()


def on_another_thread(function, *arguments):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(function, *arguments).result()


def sample(shape, dtype="float32", seed=0):
    """Seeded values of a few units, with both signs where the type has them."""
    values = np.random.default_rng([seed, *shape]).normal(size=shape)
    match np.dtype(dtype).kind:
        case "b":
            values = values > 0
        case "i":
            values = values * 5
        case "u":
            values = np.abs(values) * 5
    return np.asarray(values).astype(dtype)
