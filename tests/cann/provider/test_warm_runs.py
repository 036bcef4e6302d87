"""What a run costs once its shapes have been seen, counted by the emulator."""

import numpy as np
import pytest
from cann.provider.support import counting, with_and_without_capture
from support.checks import Checked
from support.models import dense_layer, floats, ints, parse

from epforge.models import NAMES, generate
from epforge.models.builder import GraphBuilder

pytestmark = [pytest.mark.native, pytest.mark.emulated]

#: The pool of blocks, and a capture, settle in the runs after the first.
WARM_UP = 3


def warm_counts(emulator, session, feeds):
    for _ in range(WARM_UP):
        session.run(feeds)
    with counting(emulator) as counts:
        session.run(feeds)
    return counts


def assert_nothing_is_created(counts):
    assert counts["allocations"] == counts["host_allocations"] == 0
    assert counts["calls.aclrtCreateStream"] == 0
    assert [name for name in counts if name.startswith("live.")] == []


@with_and_without_capture
@pytest.mark.parametrize("name", NAMES)
def test_a_network_allocates_nothing_and_synchronises_once(cann, emulator, options, name):
    network = generate(name)
    feeds = network.feeds(batch=2)
    counts = warm_counts(emulator, cann.open(network.model, options=options), feeds)
    assert_nothing_is_created(counts)
    assert counts["bytes.host_to_device"] == sum(array.nbytes for array in feeds.values())
    assert counts["synchronizations"] == 1


def test_each_partition_synchronises_once(cann, emulator):
    model = parse("""(float[2, 4] x) => (y) {
        a = Relu(x)
        b = Celu(a)
        c = Neg(b)
        d = Celu(c)
        y = Tanh(d)
    }""")
    session = cann.open(model, allow_cpu=True)
    counts = warm_counts(emulator, session, {"x": floats(2, 4)})
    assert_nothing_is_created(counts)
    assert counts["synchronizations"] == len(session.placement.partitions) == 3


def test_an_input_that_determines_a_shape_costs_one_more_copy(cann, emulator):
    model = parse("(float[6] x, int64[2] p) => (y) { a = Reshape(x, p) y = Softmax(a) }")
    x, p = floats(6), ints(2, 3)
    counts = warm_counts(emulator, cann.open(model), {"x": x, "p": p})
    assert_nothing_is_created(counts)
    assert counts["bytes.device_to_host"] <= x.nbytes + p.nbytes
    assert counts["synchronizations"] <= 2


@with_and_without_capture
def test_alternating_shapes_are_warm_too(cann, emulator, options):
    network = generate("bert")
    session = cann.open(network.model, options=options)
    inputs = [network.feeds(batch=batch, length=length) for batch, length in [(1, 4), (3, 30)]]
    for feeds in inputs * WARM_UP:
        session.run(feeds)
    with counting(emulator) as counts:
        for feeds in inputs:
            session.run(feeds)
    assert_nothing_is_created(counts)
    assert counts["synchronizations"] == len(inputs)


def test_weights_are_uploaded_once_for_all_shapes(cann, emulator):
    width = 256
    weights = 4 * width * (width + 1)
    with counting(emulator) as counts:
        checked = Checked(cann, dense_layer(width))
        for rows in (1, 2, 3):
            checked.run(x=floats(rows, width))
    assert weights <= counts["bytes.host_to_device"] < 1.1 * weights


def test_activations_share_their_memory(cann, emulator):
    x = floats(256, 256)
    g = GraphBuilder("chain", opset=17)
    value = g.input("x", x.shape)
    for _ in range(50):
        value = g.op("Softmax", g.op("Transpose", value))
    g.output(value)
    with counting(emulator) as counts:
        session = cann.open(g.model(), optimize=False)
        [y] = session.run({"x": x})
    np.testing.assert_allclose(y.sum(axis=1), 1, rtol=1e-4)
    assert counts["live.device_bytes"] < 10 * x.nbytes
