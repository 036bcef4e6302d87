"""Weights, descriptors, fences and runs."""

from concurrent.futures import ThreadPoolExecutor
from ctypes import byref

import numpy as np
import onnx
import pytest
from onnxifi.support import fence, model_of, words

from epforge.verify.onnxifi.host import describe

pytestmark = pytest.mark.native

ADD = "(float[n, 3] x, float[3] w) => (float[n, 3] y) { y = Add(x, w) }"
W = np.float32([1, 2, 3])
X = np.float32([[10, 20, 30], [40, 50, 60]])


@pytest.fixture
def graph(host):
    handle = host.graph(model_of(ADD), w=W)
    yield handle
    assert host.ReleaseGraph(handle) == "SUCCESS"


def blank(*shape, dtype="float32"):
    return np.full(shape, -1, dtype)


@pytest.mark.parametrize("ir_version", [3, 10])
@pytest.mark.parametrize("way", ["descriptor", "initializer", "both"])
def test_weights_become_constants(host, way, ir_version):
    # No provider has Softsign, so the model works only if ORT can fold it.
    text = """(float[2, 3] x, float[3] v, float[3] w) => (y) {
        a = Softsign(v) b = Add(a, w) y = Add(x, b)
    }"""
    model = onnx.load_from_string(model_of(text, 8, ir_version))
    weights = {"v": W / 4, "w": W}
    for name in {"descriptor": "", "initializer": "vw", "both": "v"}[way]:
        model.graph.initializer.append(onnx.numpy_helper.from_array(weights.pop(name), name))
    graph, y = host.graph(model.SerializeToString(), **weights), blank(2, 3)
    assert host.run(graph, {"x": X}, {"y": y}) == "SUCCESS"
    np.testing.assert_allclose(y, X + W / (4 + abs(W)) + W, rtol=1e-6)
    assert host.run(graph, {"x": X, "w": W}, {"y": y}) == "INVALID_NAME"


MISTAKES = [
    ("tag", 1, "UNSUPPORTED_TAG"),
    ("name", None, "INVALID_POINTER"),
    ("name", b"other", "INVALID_NAME"),
    ("dataType", 0, "INVALID_DATATYPE"),
    ("dataType", 8, "INVALID_DATATYPE"),
    ("dataType", 2**32 + 1, "INVALID_DATATYPE"),
    ("dataType", 6, "MISMATCHING_DATATYPE"),
    ("memoryType", 1, "UNSUPPORTED_MEMORY_TYPE"),
    ("memoryType", 3, "INVALID_MEMORY_TYPE"),
    ("dimensions", 0, "MISMATCHING_SHAPE"),
    ("shape", None, "INVALID_POINTER"),
    ("shape", words(0, 3), "INVALID_SHAPE"),
    ("shape", words(2**62, 3), "INVALID_SHAPE"),
    ("shape", words(2**64 - 1, 3), "INVALID_SHAPE"),
    ("shape", words(2, 4), "MISMATCHING_SHAPE"),
    ("buffer", 0, "INVALID_MEMORY_LOCATION"),
]


@pytest.mark.parametrize(("member", "value", "status"), MISTAKES)
def test_a_wrong_descriptor(host, graph, member, value, status):
    def spoiled(**tensors):
        count, descriptors = describe(tensors)
        setattr(descriptors[0], member, value)
        return count, descriptors

    y, ready = blank(2, 3), host.event()
    assert host.try_graph(model_of(ADD), spoiled(w=W))[0] == status
    for io in [(*spoiled(x=X), *describe({"y": y})), (*describe({"x": X}), *spoiled(y=y))]:
        assert host.SetIOAndRunGraph(graph, *io, byref(fence())) == status
        assert host.bind(graph, {"x": X}, {"y": y}) == "SUCCESS"
        assert host.SetGraphIO(graph, *io) == status
        assert host.RunGraph(graph, byref(fence(ready)), byref(fence())) == "UNIDENTIFIED_NAME"


def test_tensors_that_do_not_go_together(host, graph):
    y = blank(2, 3)
    assert host.bind(graph, {}, {"y": y}) == "UNIDENTIFIED_NAME"
    assert host.bind(graph, {"x": X}, {}) == "UNIDENTIFIED_NAME"
    assert host.bind(graph, {"x": X}, {"y": blank(1, 3)}) == "MISMATCHING_SHAPE"
    assert host.SetGraphIO(graph, 1, None, *describe({"y": y})) == "INVALID_POINTER"
    assert host.SetGraphIO(graph, *describe({"x": X}), 1, None) == "INVALID_POINTER"
    count, twice = describe({"x": X, "again": X})
    twice[1].name = b"x"
    assert host.SetGraphIO(graph, count, twice, *describe({"y": y})) == "INVALID_NAME"


def test_weights_past_the_stated_limit_are_refused_unread(host):
    count = int.from_bytes(host.info("MAX_GRAPH_SIZE"), "little") // 4 + 1
    model = model_of(f"(float[1] x, float[{count}] w) => (y) {{ y = Add(x, w) }}")
    weights = describe({"w": W})
    weights[1][0].shape = words(count)
    assert host.try_graph(model, weights)[0] == "NO_SYSTEM_RESOURCES"


@pytest.mark.parametrize(
    ("member", "value", "status"),
    [
        ("tag", 1, "UNSUPPORTED_TAG"),
        ("type", 2, "UNSUPPORTED_FENCE_TYPE"),
        ("type", 1, "INVALID_FENCE_TYPE"),
    ],
)
def test_a_wrong_fence(host, graph, member, value, status):
    tensors = {"x": X}, {"y": blank(2, 3)}
    good, bad = fence(host.event()), fence(host.event())
    setattr(bad, member, value)
    assert host.bind(graph, *tensors) == "SUCCESS"
    assert host.RunGraph(graph, byref(bad), byref(good)) == status
    assert host.RunGraph(graph, byref(good), byref(bad)) == status
    io = (*describe(tensors[0]), *describe(tensors[1]))
    assert host.SetIOAndRunGraph(graph, *io, byref(bad)) == status
    assert host.SetIOAndRunGraph(graph, *io, None) == "INVALID_POINTER"
    assert host.RunGraph(graph, None, byref(good)) == "INVALID_POINTER"
    assert host.RunGraph(graph, byref(fence()), byref(good)) == "INVALID_EVENT"


def test_an_event_is_signalled_once(host):
    event = host.event()
    assert not host.is_signalled(event)
    with ThreadPoolExecutor(2) as pool:
        waits = [pool.submit(host.WaitEvent, event) for _ in range(2)]
        assert host.SignalEvent(event) == "SUCCESS"
        assert [wait.result() for wait in waits] == ["SUCCESS"] * 2
    assert host.is_signalled(event)
    assert host.SignalEvent(event) == "INVALID_STATE"


def test_each_run_waits_for_its_own_event_and_keeps_its_own_tensors(host, graph):
    runs = []
    for rows in (2, 5):
        x, y, ready = blank(rows, 3), blank(rows, 3), host.event()
        assert host.bind(graph, {"x": x}, {"y": y}) == "SUCCESS"
        runs.append((x, y, ready, host.start(graph, ready)))
    for x, y, ready, done in reversed(runs):
        assert not host.is_signalled(done)
        assert (y == -1).all()
        x[:] = np.arange(x.size).reshape(x.shape)
        assert (host.SignalEvent(ready), host.WaitEvent(done)) == ("SUCCESS", "SUCCESS")
        assert np.array_equal(y, x + W)


def test_runs_can_be_chained_in_place_and_releasing_waits_for_them(host):
    graph, values = host.graph(model_of(ADD), w=W), X.copy()
    assert host.bind(graph, {"x": values}, {"y": values}) == "SUCCESS"
    events = [host.event()]
    for _ in range(20):
        events.append(host.start(graph, events[-1]))
    for event in events[1:]:
        assert host.ReleaseEvent(event) == "SUCCESS"
    assert (host.SignalEvent(events[0]), host.ReleaseGraph(graph)) == ("SUCCESS", "SUCCESS")
    assert np.array_equal(values, X + 20 * W)


def test_a_released_event_fails_its_runs_and_those_after(host, graph):
    y, ready = blank(2, 3), host.event()
    assert host.bind(graph, {"x": X}, {"y": y}) == "SUCCESS"
    second = host.start(graph, host.start(graph, ready))
    assert host.ReleaseEvent(ready) == "SUCCESS"
    assert host.WaitEvent(second) == "INVALID_EVENT"
    assert host.GetEventState(second, byref(words(0))) == "INVALID_EVENT"
    assert (y == -1).all()


def test_a_failed_run_writes_nothing_and_the_graph_lives_on(host, capfd):
    graph = host.graph(model_of("(float[n] x, float[m] w) => (y) { y = Add(x, w) }"))
    small, wide, y = blank(2), blank(3, dtype="float64"), blank(3)
    assert host.run(graph, {"x": W, "w": W}, {"y": small}) == "MISMATCHING_SHAPE"
    assert host.run(graph, {"x": W, "w": W}, {"y": wide}) == "MISMATCHING_DATATYPE"
    assert host.run(graph, {"x": W, "w": small}, {"y": y}) == "INTERNAL_ERROR"
    assert "broadcast" in capfd.readouterr().err
    assert all((each == -1).all() for each in (small, wide, y))
    assert host.run(graph, {"x": W, "w": W}, {"y": y}) == "SUCCESS"
    assert np.array_equal(y, 2 * W)


def test_concurrent_hosts_share_a_graph(host, graph):
    def work(rows):
        for step in range(20):
            x, y = np.full((rows, 3), step, np.float32), blank(rows, 3)
            assert host.run(graph, {"x": x}, {"y": y}) == "SUCCESS"
            assert np.array_equal(y, x + W)

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(work, range(1, 7)))
