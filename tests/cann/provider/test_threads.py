"""CANN's current context belongs to a thread, and ORT calls from any of them."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from cann.provider.support import counting, on_device, upload, with_and_without_capture
from support.checks import Checked, bind, download, error_of
from support.models import dense_layer, floats, parse

pytestmark = pytest.mark.native


def together(count, work):
    """Call `work(index)` on `count` threads that start at once."""
    start = threading.Barrier(count)

    def begin(index):
        start.wait()
        work(index)

    with ThreadPoolExecutor(count) as pool:
        list(pool.map(begin, range(count)))


def on_a_new_thread(function, *arguments, **keywords):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(function, *arguments, **keywords).result()


@with_and_without_capture
def test_every_step_works_on_a_thread_without_a_context(cann, options):
    """llama.cpp issue 16628."""
    owned = {"session": on_a_new_thread(Checked, cann, dense_layer(), options=options)}
    for seed in range(4):
        on_a_new_thread(owned["session"].run, x=floats(2, 16, seed=seed))
    owned["tensor"] = on_a_new_thread(upload, floats(3))
    np.testing.assert_array_equal(on_a_new_thread(download, owned["tensor"]), floats(3))
    on_a_new_thread(owned.clear)


@with_and_without_capture
def test_many_threads_on_one_cold_session(cann, options):
    """They use more shapes than the cache holds, so plans are evicted while they run."""
    checked = Checked(cann, dense_layer(), options=options)

    def work(index):
        for step in range(24):
            checked.run(x=floats(1 + (5 * index + step // 3) % 48, 16, seed=100 * index + step))

    together(24, work)


@with_and_without_capture
def test_threads_bind_their_own_tensors(cann, options):
    checked = Checked(cann, dense_layer(), options=options)

    def work(index):
        for step in range(10):
            x, y = floats(4, 16, seed=100 * index + step), on_device((4, 16))
            checked.session.ort.run_with_iobinding(bind(checked.session, {"x": upload(x)}, [y]))
            checked.compare([download(y)], x=x)

    together(6, work)


@with_and_without_capture
def test_sessions_begin_and_end_while_others_run(cann, options):
    def work(index):
        for _ in range(4):
            checked = Checked(cann, dense_layer(), options=options)
            for seed in range(3):
                checked.run(x=floats(1 + index, 16, seed=seed))

    together(6, work)


def test_one_threads_error_does_not_reach_the_others(cann):
    checked = Checked(cann, parse("(float[5, 2] x, int64[2, 50] at) => (y) { y = Gather(x, at) }"))

    def work(index):
        feeds = {"x": floats(5, 2), "at": np.full((2, 50), index)}
        for _ in range(15):
            if index < 5:
                checked.run(**feeds)
            else:
                assert "y_node" in error_of(checked.session.run, feeds)

    together(8, work)


@pytest.mark.emulated
def test_threads_share_the_weights_and_a_few_streams(cann, emulator):
    width, threads = 512, 40
    x = floats(1, width)
    with counting(emulator) as counts:
        checked = Checked(cann, dense_layer(width))
        together(threads, lambda _: checked.run(x=x))
    assert counts["bytes.host_to_device"] == 4 * width * (width + 1) + threads * x.nbytes
    assert 0 < counts["live.streams"] <= 16
