"""Graph capture and replay."""

import ctypes
from contextlib import closing

import numpy as np
import pytest
from cann.emulator.acl import (
    GLOBAL,
    INVALID_ARGUMENT,
    INVALID_PARAM,
    KERNEL_FAULT,
    RELAXED,
    RT_PARAM_INVALID,
    STREAM_CAPTURED,
    THREAD_LOCAL,
    TO_DEVICE,
)
from cann.emulator.device import Device, declined, on_another_thread, violation

pytestmark = [pytest.mark.emulated, pytest.mark.native]

NOT_CAPTURED = 107029
FORBIDDEN = 107030
DEFAULT_STREAM = 107031
INVALIDATED = 507903


def end_capture(device):
    graph = ctypes.c_void_p()
    device.acl.aclmdlRICaptureEnd(device.stream, ctypes.byref(graph))
    return graph


def capture(device, *call):
    device.acl.aclmdlRICaptureBegin(device.stream, THREAD_LOCAL)
    device.enqueue(*call)
    return end_capture(device)


def test_a_capture_records_without_running_and_a_replay_reads_new_inputs(acl, device):
    x, y = device.empty((2,)), device.tensor(np.float32([0, 0]))
    pinned = device.pinned(8).view("float32")
    acl.aclmdlRICaptureBegin(device.stream, GLOBAL)
    acl.aclrtMemcpyAsync(x.address, 8, pinned.ctypes.data, 8, TO_DEVICE, device.stream)
    device.enqueue("Add", y, x, 1.0, y)
    graph = end_capture(device)
    device.synchronize()
    assert device.read(y).tolist() == [0, 0]

    for values, total in (([1, 2], [1, 2]), ([10, 20], [11, 22])):
        pinned[:] = values
        acl.aclmdlRIExecuteAsync(graph, device.stream)
        assert device.read(y).tolist() != total
        device.synchronize()
        assert device.read(y).tolist() == total
    assert acl.control.counters()["launches"] == 1
    acl.aclmdlRIDestroy(graph)


def copy_pageable(device, x):
    host = np.float32([0])
    device.acl.aclrtMemcpyAsync(x.address, 4, host.ctypes.data, 4, TO_DEVICE, device.stream)


@pytest.mark.parametrize("mode", [GLOBAL, THREAD_LOCAL, RELAXED])
@pytest.mark.parametrize(
    ("code", "words", "call"),
    [
        (STREAM_CAPTURED, "is being captured", lambda device, _: device.synchronize()),
        (FORBIDDEN, "synchronising", lambda d, _: d.acl.aclrtSynchronizeStream(d.new_stream())),
        (DEFAULT_STREAM, "default stream", lambda d, _: d.acl.aclrtSynchronizeStream(None)),
        (FORBIDDEN, "a synchronous copy", Device.read),
        (FORBIDDEN, "only pinned host memory", copy_pageable),
    ],
)
def test_a_forbidden_call_is_caught_and_spoils_the_capture(acl, device, mode, code, words, call):
    x = device.empty((1,))
    acl.aclmdlRICaptureBegin(device.stream, mode)
    with violation(acl, code, words):
        call(device, x)
    with declined(INVALIDATED, "spoilt the capture"):
        end_capture(device)
    device.check("Neg", np.float32([1]), expected=np.float32([-1]))


def test_an_asynchronous_copy_cannot_synchronise_another_stream_during_a_capture(acl, device):
    host, x = np.float32([0]), device.empty((1,))
    acl.aclmdlRICaptureBegin(device.stream, THREAD_LOCAL)
    with violation(acl, FORBIDDEN, "forbidden during a capture"):
        acl.aclrtMemcpyAsync(x.address, 4, host.ctypes.data, 4, TO_DEVICE, device.new_stream())
    with declined(INVALIDATED, "spoilt the capture"):
        end_capture(device)


def test_only_a_global_capture_forbids_the_copies_of_other_threads(acl, device):
    x = device.tensor(np.float32([3]))

    def read():
        acl.aclrtSetCurrentContext(device.context)
        return device.read(x)

    acl.aclmdlRICaptureBegin(device.stream, THREAD_LOCAL)
    assert on_another_thread(read) == 3
    acl.aclmdlRIDestroy(end_capture(device))

    acl.aclmdlRICaptureBegin(device.stream, GLOBAL)
    with violation(acl, FORBIDDEN, "a synchronous copy"):
        on_another_thread(read)
    with declined(INVALIDATED, "spoilt the capture"):
        end_capture(device)


def test_a_capture_begins_and_ends_once_on_one_thread(acl, device):
    def end():
        acl.aclrtSetCurrentContext(device.context)
        end_capture(device)

    with violation(acl, DEFAULT_STREAM, "cannot be captured"):
        acl.aclmdlRICaptureBegin(None, GLOBAL)
    with violation(acl, NOT_CAPTURED, "not being captured"):
        end_capture(device)
    acl.aclmdlRICaptureBegin(device.stream, GLOBAL)
    with violation(acl, STREAM_CAPTURED, "is being captured"):
        acl.aclmdlRICaptureBegin(device.stream, GLOBAL)
    with violation(acl, INVALID_PARAM, "the thread that began a capture must end it"):
        on_another_thread(end)


def test_replaying_over_freed_memory_is_caught(acl, device):
    x = device.view(acl.make("aclrtMalloc", 4, 0), (1,))
    graph = capture(device, "Neg", x, x)
    acl.aclrtFree(x.address)
    acl.aclmdlRIExecuteAsync(graph, device.stream)
    with violation(acl, KERNEL_FAULT, "self was freed"):
        device.synchronize()
    acl.aclmdlRIDestroy(graph)


def test_a_graph_stays_in_its_context_and_outlives_its_replay(acl, device):
    x = device.empty((1,))
    graph = capture(device, "Neg", x, x)
    with closing(Device(acl)) as other, violation(acl, 107004, "belongs to another context"):
        acl.aclmdlRIExecuteAsync(graph, other.stream)
    acl.aclrtSetCurrentContext(device.context)
    acl.aclmdlRIExecuteAsync(graph, device.stream)
    with violation(acl, INVALID_PARAM, "must be synchronised first"):
        acl.aclmdlRIDestroy(graph)
    device.synchronize()
    with violation(acl, RT_PARAM_INVALID, "not one of the live graphs"):
        acl.aclmdlRIExecuteAsync(graph, device.stream)


def test_a_replay_cannot_share_a_workspace_with_another_stream(acl, device):
    x = device.empty((1,))
    graph = capture(device, "Neg", x, x)
    acl.aclmdlRIExecuteAsync(graph, device.stream)
    with violation(acl, INVALID_ARGUMENT, "another stream is using the workspace"):
        acl.aclmdlRIExecuteAsync(graph, device.new_stream())
    device.synchronize()
    acl.aclmdlRIDestroy(graph)


@pytest.mark.parametrize("soc", ["Ascend310B4", "Ascend910A"])
def test_some_chips_cannot_capture(device, soc):
    with device.control.settings(soc=soc), declined(207000, "this chip cannot capture"):
        device.acl.aclmdlRICaptureBegin(device.stream, THREAD_LOCAL)
