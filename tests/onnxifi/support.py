"""A host that gets to see every status."""

import ctypes
import re
from ctypes import byref, c_int32, c_size_t, c_uint64, c_void_p
from pathlib import Path
from types import SimpleNamespace

import onnx

from epforge.verify.onnxifi.host import FENCE_TAG, Fence, describe

_HEADER = Path("/usr/include/onnx/onnxifi.h")


def read_constants():
    """ONNX's own, without their prefix."""
    found = re.findall(r"^#define ONNXIFI_(\w+) (0x[0-9A-F]+|\d+)$", _HEADER.read_text(), re.M)
    return {name: int(value, 0) for name, value in found}


def model_of(graph, opset=17, ir_version=10):
    text = f'<ir_version: {ir_version}, opset_import: ["": {opset}, "other": 1]> model {graph}'
    return onnx.parser.parse_model(text).SerializeToString()


def words(*values):
    return (c_uint64 * len(values))(*values)


def fence(event=None):
    return Fence(FENCE_TAG, 0, event)


class Host:
    """`host.InitEvent(...)` calls onnxInitEvent, and gives the name of its status."""

    def __init__(self, library):
        self.library = library
        self.constants = SimpleNamespace(**read_constants())
        self._statuses = {
            value: name.removeprefix("STATUS_")
            for name, value in vars(self.constants).items()
            if name.startswith("STATUS_")
        }
        self.id = library.backend_ids()[0]
        self.graphs = []
        self.backend = c_void_p()
        assert self.InitBackend(self.id, None, byref(self.backend)) == "SUCCESS"

    def __getattr__(self, name):
        function = getattr(self.library.functions, f"onnx{name}")
        return lambda *arguments: self._statuses[function(*arguments)]

    def info(self, key):
        key, size = getattr(self.constants, f"BACKEND_{key}"), c_size_t(1)
        assert self.GetBackendInfo(self.id, key, None, byref(size)) == "FALLBACK"
        value = ctypes.create_string_buffer(size.value)
        assert self.GetBackendInfo(self.id, key, value, byref(size)) == "SUCCESS"
        return value.raw

    def compatibility(self, model):
        return self.GetBackendCompatibility(self.id, c_size_t(len(model)), model)

    def try_graph(self, model, weights=(0, None), properties=None):
        """The status and the handle. `weights` is what `describe` gives."""
        graph, size = c_void_p(1), c_size_t(len(model))
        status = self.InitGraph(self.backend, properties, size, model, *weights, byref(graph))
        assert bool(graph) == (status in ("SUCCESS", "FALLBACK"))
        self.graphs.append(graph)
        return status, graph

    def graph(self, model, **weights):
        status, graph = self.try_graph(model, describe(weights))
        assert status == "SUCCESS"
        return graph

    def bind(self, graph, inputs, outputs):
        return self.SetGraphIO(graph, *describe(inputs), *describe(outputs))

    def event(self):
        event = c_void_p()
        assert self.InitEvent(self.backend, byref(event)) == "SUCCESS"
        return event

    def start(self, graph, ready):
        done = fence()
        assert self.RunGraph(graph, byref(fence(ready)), byref(done)) == "SUCCESS"
        return c_void_p(done.event)

    def run(self, graph, inputs, outputs):
        """The status of the first step that fails."""
        done = fence()
        status = self.SetIOAndRunGraph(graph, *describe(inputs), *describe(outputs), byref(done))
        if status == "SUCCESS":
            status = self.WaitEvent(c_void_p(done.event))
            assert self.ReleaseEvent(c_void_p(done.event)) == "SUCCESS"
        return status

    def is_signalled(self, event):
        state = c_int32()
        assert self.GetEventState(event, byref(state)) == "SUCCESS"
        signalled = self.constants.EVENT_STATE_SIGNALLED
        assert state.value in (signalled, self.constants.EVENT_STATE_NONSIGNALLED)
        return state.value == signalled
