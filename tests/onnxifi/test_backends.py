"""Backend IDs, their information, extensions, and the answers about models."""

import ctypes
import random
from ctypes import byref, c_size_t, c_void_p

import numpy as np
import pytest
from onnxifi.support import model_of, words

from epforge import __version__
from epforge.models import generate
from epforge.verify.onnxifi.host import describe
from epforge.verify.onnxifi.smoke import without_weights

pytestmark = pytest.mark.native

RELU = "(float[2] x) => (float[2] y) { y = Relu(x) }"
STRANGER = c_void_p(0x1234)


def number(raw):
    assert len(raw) == 8
    return int.from_bytes(raw, "little")


def test_ids_are_counted_and_stable(host):
    count, ids = c_size_t(0), (c_void_p * 8)()
    assert host.GetBackendIDs(ids, byref(count)) == "FALLBACK"
    assert (count.value > 0, ids[0]) == (True, None)
    assert host.GetBackendIDs(ids, byref(count)) == "SUCCESS"
    assert ids[0] == host.id.value
    assert host.ReleaseBackendID(host.id) == "SUCCESS"
    assert host.GetBackendIDs(ids, None) == "INVALID_POINTER"


def test_every_required_key_is_answered(host, provider, plugin):
    known = host.constants
    required = [
        name.removeprefix("BACKEND_")
        for name, value in vars(known).items()
        if name.startswith("BACKEND_") and value < known.BACKEND_MACS_FP32
        if not name.startswith(("BACKEND_PROPERTY", "BACKEND_CUDA", "BACKEND_OPENCL"))
    ]
    info = {key: host.info(key) for key in required}
    assert len(info) == 17
    texts = [provider.provider_name, __version__, plugin.chip, "onnx_extension_function"]
    for key, text in zip(["NAME", "VERSION", "DEVICE", "EXTENSIONS"], texts, strict=True):
        assert info[key] == f"{text}\0".encode()
    assert number(info["ONNXIFI_VERSION"]) == 1 << 32
    kind = plugin.devices[0].device.type.name
    assert number(info["DEVICE_TYPE"]) == getattr(known, f"DEVICE_TYPE_{kind}")
    assert number(info["CAPABILITIES"]) & known.CAPABILITY_SYMBOLIC_SIZE_TENSORS


def test_a_short_buffer_is_left_alone(host):
    key, size, buffer = host.constants.BACKEND_NAME, c_size_t(4), ctypes.create_string_buffer(4)
    assert host.GetBackendInfo(host.id, key, buffer, byref(size)) == "FALLBACK"
    assert (size.value, buffer.raw) == (len(host.info("NAME")), bytes(4))
    assert host.GetBackendInfo(host.id, key, buffer, None) == "INVALID_POINTER"
    assert host.GetBackendInfo(host.id, 9, buffer, byref(size)) == "UNSUPPORTED_ATTRIBUTE"


def test_the_stated_versions_are_the_newest_that_work(host):
    ir_version = int(host.info("ONNX_IR_VERSION")[:-1].split()[-1])
    opset = int(host.info("OPSET_VERSION")[:-1].removeprefix(b"ai.onnx:"))
    assert host.compatibility(model_of(RELU, 21, ir_version)) == "SUCCESS"
    assert host.compatibility(model_of(RELU, 21, ir_version + 1)) == "UNSUPPORTED_VERSION"
    assert host.compatibility(model_of(RELU, opset)) == "SUCCESS"
    assert host.compatibility(model_of(RELU, opset + 1)) == "UNSUPPORTED_VERSION"


def test_a_handle_must_be_live_and_of_its_kind(host):
    result, size, model = c_void_p(), c_size_t(8), model_of(RELU)
    event, graph = host.event(), host.graph(model)
    assert host.ReleaseGraph(graph) == "SUCCESS"
    for bad in (None, STRANGER, event):
        assert host.ReleaseBackendID(bad) == "INVALID_ID"
        assert host.GetBackendInfo(bad, 0, byref(result), byref(size)) == "INVALID_ID"
        assert host.GetBackendCompatibility(bad, c_size_t(len(model)), model) == "INVALID_ID"
        assert host.InitBackend(bad, None, byref(result)) == "INVALID_ID"
        assert host.GetExtensionFunctionAddress(bad, b"x", byref(result)) == "INVALID_ID"
        assert host.ReleaseBackend(bad) == "INVALID_BACKEND"
        assert host.InitEvent(bad, byref(result)) == "INVALID_BACKEND"
        assert host.InitGraph(bad, None, size, model, 0, None, byref(result)) == "INVALID_BACKEND"
    for bad in (None, STRANGER, event, graph):
        assert host.SetGraphIO(bad, 0, None, 0, None) == "INVALID_GRAPH"
        assert host.RunGraph(bad, None, None) == "INVALID_GRAPH"
        assert host.SetIOAndRunGraph(bad, 0, None, 0, None, None) == "INVALID_GRAPH"
        assert host.ReleaseGraph(bad) == "INVALID_GRAPH"
    assert host.ReleaseEvent(event) == "SUCCESS"
    for bad in (None, STRANGER, event, host.backend):
        state = ctypes.c_int32(7)
        assert (host.GetEventState(bad, byref(state)), state.value) == ("INVALID_EVENT", 0)
        for call in (host.SignalEvent, host.WaitEvent, host.ReleaseEvent):
            assert call(bad) == "INVALID_EVENT"


def test_null_pointers(host):
    model, size, result = model_of(RELU), c_size_t(len(model_of(RELU))), c_void_p()
    statuses = [
        host.InitBackend(host.id, None, None),
        host.InitEvent(host.backend, None),
        host.GetEventState(host.event(), None),
        host.GetBackendCompatibility(host.id, size, None),
        host.InitGraph(host.backend, None, size, model, 0, None, None),
        host.InitGraph(host.backend, None, size, None, 0, None, byref(result)),
        host.InitGraph(host.backend, None, size, model, 1, None, byref(result)),
        host.GetExtensionFunctionAddress(host.id, None, byref(result)),
        host.GetExtensionFunctionAddress(host.id, b"onnxSetIOAndRunGraph", None),
    ]
    assert statuses == ["INVALID_POINTER"] * len(statuses)


def test_properties(host):
    known = host.constants
    goal, level = known.BACKEND_PROPERTY_OPTIMIZATION, known.BACKEND_PROPERTY_LOG_LEVEL
    for properties, status in [
        ([], "SUCCESS"),
        ([goal, known.OPTIMIZATION_HIGH_THROUGHPUT, level, known.LOG_LEVEL_ERROR], "SUCCESS"),
        ([goal, 0, level, 0], "INVALID_PROPERTY"),
        ([goal, 4], "INVALID_PROPERTY"),
        ([known.BACKEND_CUDA_STREAM, 1], "UNSUPPORTED_PROPERTY"),
    ]:
        backend = c_void_p(1)
        assert host.InitBackend(host.id, words(*properties, 0), byref(backend)) == status
        assert (host.ReleaseBackend(backend) == "SUCCESS") == bool(backend) == (status == "SUCCESS")
    assert host.try_graph(model_of(RELU), properties=words(1, 1, 0))[0] == "UNSUPPORTED_PROPERTY"
    assert host.try_graph(model_of(RELU), properties=words(0))[0] == "SUCCESS"


def test_only_the_extensions_are_looked_up(host):
    for name in ("onnxGetExtensionFunctionAddress", "onnxSetIOAndRunGraph"):
        function = c_void_p()
        assert (
            host.GetExtensionFunctionAddress(host.id, name.encode(), byref(function)) == "SUCCESS"
        )
        assert function.value == ctypes.cast(host.library.functions[name], c_void_p).value
    for name in (b"", b"onnxRunGraph", b"GetFunctionEntryByName", b"onnxSetIOAndRunGraphs"):
        function = c_void_p(1)
        status = host.GetExtensionFunctionAddress(host.id, name, byref(function))
        assert (status, function.value) == ("UNIDENTIFIED_NAME", None)


ANSWERS = {
    "SUCCESS": [model_of(RELU), model_of("(float[n, m] x) => (y) { y = Relu(x) }", 7, 3)],
    "FALLBACK": [model_of("(float[2] x) => (y) { y = Swish(x) }", 24)],
    "UNSUPPORTED_OPERATOR": [
        model_of("(float[2] x) => (y) { a = Relu(x) y = Celu(a) }"),
        model_of("(float[2] x, float[2] w) => (y) { a = Celu(w) y = Add(x, a) }"),
        model_of("(float[2] x) => (y) { y = Nonesuch(x) }"),
        model_of("(float[2] x) => (float[2] y) { y = other.Nonesuch(x) }"),
    ],
    "UNSUPPORTED_VERSION": [model_of(RELU, 6), model_of(RELU, 999), model_of(RELU, 17, 99)],
    "UNSUPPORTED_DATATYPE": [model_of("(uint64[2] x) => (y) { y = Add(x, x) }")],
    "UNSUPPORTED_ATTRIBUTE": [
        model_of("(float[2] x) => (y) { y = ArgMax<select_last_index = 1>(x) }")
    ],
    "UNSUPPORTED_SHAPE": [model_of("(float[] x, float[] w) => (y) { y = Conv(x, w) }")],
    "MISMATCHING_SHAPE": [
        model_of("(float[2] x) => (float[3] y) { y = Relu(x) }"),
        model_of("(float[2] x, float[3] w) => (y) { y = Add(x, w) }"),
    ],
    "MISMATCHING_DATATYPE": [model_of("(float[2] x) => (double[2] y) { y = Relu(x) }")],
    "INVALID_MODEL": [model_of("(float[2] x) => (y) { y = Relu(nowhere) }"), b"\x08\x0a"],
    "INVALID_PROTOBUF": [b"not a model", model_of(RELU)[:20], b"\xff" * 11],
    "INVALID_SIZE": [b""],
}


@pytest.mark.parametrize("status", ANSWERS)
def test_the_answer_about_a_model_is_that_of_making_its_graph(host, status):
    for model in ANSWERS[status]:
        assert (host.compatibility(model), host.try_graph(model)[0]) == (status, status)


def test_only_a_failed_call_gives_a_reason(host, capfd):
    model = ANSWERS["UNSUPPORTED_OPERATOR"][0]
    host.compatibility(model)
    assert "Celu" not in capfd.readouterr().err
    host.try_graph(model)
    assert "onnxInitGraph: the provider refused Celu: " in capfd.readouterr().err


@pytest.mark.parametrize("name", ["resnet", "vgg", "matmul"])
def test_a_network_is_compatible_before_its_weights_are_known(host, name):
    model, weights = without_weights(generate(name).model)
    assert host.compatibility(model) == "SUCCESS"
    assert host.ReleaseGraph(host.graph(model, **weights)) == "SUCCESS"


def test_a_damaged_model_is_refused_or_works(host):
    model = model_of("(float[n, 2] x, float[2] w) => (float[n, 2] y) { y = Add(x, w) }")
    weight, choices, statuses = np.ones(2, np.float32), random.Random(0), set()
    for _ in range(300):
        start = choices.randrange(len(model))
        junk = choices.randbytes(choices.randrange(3))
        damaged = model[:start] + junk + model[start + choices.choice([len(junk), 1, 99]) :]
        status, graph = host.try_graph(damaged, describe({"w": weight}))
        statuses |= {status, host.compatibility(damaged)}
        if graph:
            assert host.ReleaseGraph(graph) == "SUCCESS"
    assert {"SUCCESS", "INVALID_PROTOBUF", "INVALID_NAME"} <= statuses
    assert "INTERNAL_ERROR" not in statuses
