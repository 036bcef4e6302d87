"""Calls an ONNXIFI library. It may crash, so only child processes do this."""

import ctypes
import importlib.util
import os
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from ctypes import POINTER, byref, c_char_p, c_int32, c_size_t, c_uint32, c_uint64, c_void_p
from pathlib import Path
from typing import TYPE_CHECKING, Any

from epforge.base.child import announce
from epforge.base.errors import CheckError
from epforge.runtime.libraries import LOADING

if TYPE_CHECKING:
    from epforge.base.arrays import Array

ORT_VARIABLE = "EPFORGE_ORT_LIBRARY"

FALLBACK = 1
TENSOR_TAG = 0x43DFBF69
FENCE_TAG = 0x23E08AAB

#: The keys of `onnxGetBackendInfo` whose values are texts.
TEXTS = {"name": 1, "vendor": 2, "version": 3, "extensions": 4, "device": 5, "opsets": 8}
_EXTENSION_FUNCTIONS = ("onnxGetExtensionFunctionAddress", "onnxSetIOAndRunGraph")


class Descriptor(ctypes.Structure):
    _fields_ = (
        ("tag", c_int32),
        ("name", c_char_p),
        ("dataType", c_uint64),
        ("memoryType", c_uint64),
        ("dimensions", c_uint32),
        ("shape", POINTER(c_uint64)),
        ("buffer", c_uint64),
    )


class Fence(ctypes.Structure):
    _fields_ = (("tag", c_int32), ("type", c_uint64), ("event", c_void_p))


def describe(tensors: Mapping[str, "Array"]) -> tuple[int, Any]:
    """The count and the descriptors of contiguous `tensors`, which must outlive their use."""
    from epforge.models.builder import element_type

    descriptors = (Descriptor * len(tensors))()
    for descriptor, (name, array) in zip(descriptors, tensors.items(), strict=True):
        descriptor.tag = TENSOR_TAG
        descriptor.name = name.encode()
        descriptor.dataType = element_type(array.dtype)
        descriptor.dimensions = array.ndim
        descriptor.shape = (c_uint64 * array.ndim)(*array.shape)
        descriptor.buffer = array.ctypes.data
    return len(tensors), descriptors


def packaged_ort() -> Path | None:
    """The C library in ONNX Runtime's Python package, which has no name that a loader looks for."""
    spec = importlib.util.find_spec("onnxruntime")
    folder = Path(spec.origin).parent if spec and spec.origin else None
    return folder and next(folder.glob("capi/libonnxruntime.so.*"), None)


class Library:
    def __init__(self, path: Path) -> None:
        if not os.environ.get(ORT_VARIABLE) and (ort := packaged_ort()):
            os.environ[ORT_VARIABLE] = str(ort)
        self.functions = ctypes.CDLL(str(path))

    def call(self, function: str, *arguments: object) -> None:
        """Raises unless it succeeds. FALLBACK is a success."""
        _check(function, getattr(self.functions, function)(*arguments))

    def backend_ids(self) -> list[c_void_p]:
        count = c_size_t()
        self.call("onnxGetBackendIDs", None, byref(count))
        ids = (c_void_p * count.value)()
        self.call("onnxGetBackendIDs", ids, byref(count))
        return [c_void_p(each) for each in ids[: count.value]]

    def text(self, backend_id: c_void_p, key: str) -> str:
        size = c_size_t()
        self.call("onnxGetBackendInfo", backend_id, TEXTS[key], None, byref(size))
        value = ctypes.create_string_buffer(size.value)
        self.call("onnxGetBackendInfo", backend_id, TEXTS[key], value, byref(size))
        return value.value.decode(errors="replace")

    def extension(self, backend_id: c_void_p, name: str) -> Any:
        """The extension function, or None."""
        look_up = getattr(self.functions, "onnxGetExtensionFunctionAddress", None)
        function = ctypes.CFUNCTYPE(c_int32)()
        found = look_up and look_up(backend_id, name.encode(), byref(function)) == 0
        return function if found else None

    @contextmanager
    def graph(
        self, backend_id: c_void_p, model: bytes, weights: Mapping[str, "Array"]
    ) -> Iterator["Graph"]:
        backend, graph = c_void_p(), c_void_p()
        with ExitStack() as stack:
            self.call("onnxInitBackend", backend_id, None, byref(backend))
            stack.callback(self.call, "onnxReleaseBackend", backend)
            sized = (c_size_t(len(model)), model)
            self.call("onnxInitGraph", backend, None, *sized, *describe(weights), byref(graph))
            stack.callback(self.call, "onnxReleaseGraph", graph)
            yield Graph(self, backend_id, backend, graph)


class Graph:
    """Both ways to run fill `outputs`, and return when that is done."""

    def __init__(
        self, library: Library, backend_id: c_void_p, backend: c_void_p, handle: c_void_p
    ) -> None:
        self.library = library
        self.backend_id = backend_id
        self.backend = backend
        self.handle = handle

    def run(self, inputs: Mapping[str, "Array"], outputs: Mapping[str, "Array"]) -> None:
        call, ready, done = self.library.call, c_void_p(), Fence(FENCE_TAG)
        call("onnxSetGraphIO", self.handle, *describe(inputs), *describe(outputs))
        call("onnxInitEvent", self.backend, byref(ready))
        try:
            call("onnxRunGraph", self.handle, byref(Fence(FENCE_TAG, 0, ready)), byref(done))
            call("onnxSignalEvent", ready)
            self._finish(done)
        finally:
            call("onnxReleaseEvent", ready)

    def run_at_once(self, inputs: Mapping[str, "Array"], outputs: Mapping[str, "Array"]) -> None:
        name, done = "onnxSetIOAndRunGraph", Fence(FENCE_TAG)
        function = self.library.extension(self.backend_id, name)
        if function is None:
            raise CheckError(f"the backend does not offer {name}")
        _check(name, function(self.handle, *describe(inputs), *describe(outputs), byref(done)))
        self._finish(done)

    def _finish(self, done: Fence) -> None:
        try:
            self.library.call("onnxWaitEvent", c_void_p(done.event))
        finally:
            self.library.call("onnxReleaseEvent", c_void_p(done.event))


def describe_backends(path: Path) -> list[dict[str, Any]]:
    announce(LOADING)
    backends = []
    try:
        library = Library(path)
        for backend in library.backend_ids():
            facts: dict[str, Any] = {key: library.text(backend, key) for key in TEXTS}
            facts["extensions"] = facts["extensions"].split()
            facts["functions"] = [f for f in _EXTENSION_FUNCTIONS if library.extension(backend, f)]
            backends.append(facts)
            library.call("onnxReleaseBackendID", backend)
    except (OSError, AttributeError) as error:  # ctypes raises these.
        raise CheckError(str(error).removeprefix(f"{path}: ")) from error
    return backends


def _check(function: str, status: int) -> None:
    if not 0 <= status <= FALLBACK:
        raise CheckError(f"{function} gave the status {status:#06x}")
