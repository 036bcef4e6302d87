"""Which threads do the work, the options that choose them, and many callers at once."""

import ctypes
import gc
import os
import re
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from sessions.support import in_fork
from support.checks import Checked, error_of
from support.models import dense_layer, floats
from xnnpack.image_graphs import ImageGraph

from epforge.models import layers
from epforge.models.builder import GraphBuilder
from epforge.smoke.plugin import open_on_cpu
from epforge.verify.compare import network_error

TASKS = Path("/proc/self/task")


def block():
    """Large enough to be shared out: a Winograd layer, a layer of XNNPACK's, and our own loops."""
    g = GraphBuilder("block", opset=17)
    x = g.input("x", ["batch", 32, "side", "side"])
    y = layers.conv(g, g.op("Relu", layers.conv(g, x, (32, 48), 3)), (48, 32), 1)
    g.output(g.op("Softmax", g.op("Add", layers.max_pool(g, y, 3, stride=1, pad=1), x), axis=1))
    return g.model()


def threads():
    return {path.name for path in TASKS.iterdir()}


def wakings(thread):
    status = (TASKS / thread / "status").read_text()
    return int(re.search(r"^voluntary_ctxt_switches:\s+(\d+)", status, re.MULTILINE)[1])


def wait_until(condition):
    deadline = time.monotonic() + 120  # Only reached when the test is failing.
    while not condition():
        assert time.monotonic() < deadline


@pytest.mark.parametrize(("session_threads", "private"), [(1, 0), (2, 0), (1, 1), (1, 3)])
def test_only_the_option_starts_threads_and_they_get_the_work(xnnpack, session_threads, private):
    if session_threads > len(os.sched_getaffinity(0)):
        pytest.skip("needs two cores")
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = session_threads
    settings.add_session_config_entry("session.intra_op.allow_spinning", "0")
    settings.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
    options = {"intra_op_num_threads": str(private)} if private else {}
    settings.add_provider_for_devices(list(xnnpack.devices), options)
    model, feeds = block(), {"x": floats(1, 32, 40, 40)}
    expected = open_on_cpu(model).run(feeds)

    before = threads()
    session = onnxruntime.InferenceSession(model.SerializeToString(), settings, enable_fallback=0)
    assert network_error(session.run(None, feeds), expected) < 1e-4
    started = threads() - before
    assert len(started) == max(session_threads, private) - 1

    # An idle thread never wakes, and one that only spins never sleeps.
    goals = {thread: wakings(thread) + 5 for thread in started}

    def all_have_worked(session=session):
        session.run(None, feeds)
        time.sleep(0.002)
        return all(wakings(thread) >= goal for thread, goal in goals.items())

    wait_until(all_have_worked)
    del session, all_have_worked
    gc.collect()
    wait_until(lambda: not threads() & started)


@pytest.mark.filterwarnings("ignore:.*use of fork:DeprecationWarning")
@pytest.mark.parametrize("runs", [0, 3])
def test_a_forked_child_gets_a_private_pool_of_its_own(xnnpack, runs):
    sessions = [xnnpack.open(block(), options={"intra_op_num_threads": "3"})]
    feeds = {"x": floats(1, 32, 40, 40)}
    expected = open_on_cpu(block()).run(feeds)
    sessions[0].run(feeds)

    def child():
        for _ in range(runs):
            assert network_error(sessions[0].run(feeds), expected) < 1e-4
        return len(threads())

    assert in_fork(child) == (3 if runs else 1)
    assert network_error(sessions[0].run(feeds), expected) < 1e-4


@pytest.mark.filterwarnings("ignore:.*use of fork:DeprecationWarning")
def test_a_run_does_not_wait_for_a_private_thread_that_has_no_core(xnnpack):
    """On a shared core, each such wait costs a whole time slice. Here the thread never returns."""
    feeds = {"x": floats(1, 32, 40, 40)}
    expected = open_on_cpu(block()).run(feeds)
    kept = []

    def child():
        before, libc = threads(), ctypes.CDLL(None)
        kept.append(xnnpack.open(block(), options={"intra_op_num_threads": "2"}))
        libc.signal(signal.SIGUSR1, libc.pause)
        for thread in threads() - before:
            wait_until(lambda t=thread: "sleeping" in (TASKS / t / "status").read_text())
            assert libc.tgkill(os.getpid(), int(thread), signal.SIGUSR1) == 0
        return max(network_error(kept[0].run(feeds), expected) for _ in range(3))

    assert in_fork(child) < 1e-4


@pytest.mark.native
def test_the_number_of_threads_does_not_change_a_result(xnnpack):
    for model, x in [(block(), floats(2, 32, 21, 21)), (dense_layer(200), floats(37, 200))]:
        options = [{"intra_op_num_threads": str(count)} for count in (0, 1, 2, 7)]
        first, *others = (xnnpack.open(model, options=each).run({"x": x})[0] for each in options)
        for other in others:
            np.testing.assert_allclose(other, first, rtol=1e-5, atol=1e-6)


@pytest.mark.native
@pytest.mark.parametrize("private", ["0", "3"])
def test_concurrent_runs_of_more_shapes_than_plans(xnnpack, private):
    """There are more callers than arenas, and plans are dropped while others still run them."""
    checked = Checked(xnnpack, block(), options={"intra_op_num_threads": private})
    inputs = [floats(1 + n % 2, 32, 2 + n % 23, 2 + n % 23, seed=n) for n in range(46)] * 3
    with ThreadPoolExecutor(12) as pool:
        results = list(pool.map(lambda x: checked.session.run({"x": x}), inputs))
    for x, outputs in zip(inputs, results, strict=True):
        checked.compare(outputs, x=x)


@pytest.mark.native
def test_concurrent_sessions_come_and_go(xnnpack):
    def use(graph):
        checked = Checked(xnnpack, graph.model(), options={"intra_op_num_threads": "2"})
        checked.run(x=floats(2, *graph.input_dims))

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(use, [ImageGraph(seed) for seed in range(16)]))


@pytest.mark.native
@pytest.mark.parametrize(
    ("key", "value", "words"),
    [
        *(("intra_op_num_threads", bad, "whole number") for bad in ("-1", "two", "1.5", "9" * 30)),
        ("intra_op_num_threads", "100000", "at most"),
        ("winograd", "maybe", "0 or 1"),
        ("winograde", "0", "winograd"),
    ],
)
def test_a_bad_option_is_named(xnnpack, key, value, words):
    message = error_of(xnnpack.open, dense_layer(), options={key: value})
    assert key in message
    assert words in message.replace(key, "", 1)
