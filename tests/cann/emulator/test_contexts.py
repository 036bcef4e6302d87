"""Initialisation, devices, contexts, streams and error messages."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest
from cann.emulator.acl import (
    GLOBAL,
    INVALID_ARGUMENT,
    INVALID_DEVICE,
    INVALID_PARAM,
    NO_CONTEXT,
    NO_DEVICE,
    REPEAT_INITIALIZE,
    RT_PARAM_INVALID,
    STREAM_CONTEXT,
    UNINITIALIZED,
)
from cann.emulator.device import Device, Out, declined, on_another_thread, sample, violation

pytestmark = [pytest.mark.emulated, pytest.mark.native]


def test_calls_before_init_are_caught(load):
    acl = load()
    assert acl.aclrtGetSocName() is None
    with violation(acl, UNINITIALIZED, "aclInit has not been called"):
        acl.aclrtSetDevice(0)


def test_a_second_init_fails_but_is_no_violation(acl):
    with declined(REPEAT_INITIALIZE, "only once"):
        acl.aclInit(None)
    assert acl.number("aclrtGetDeviceCount") == 2


def test_the_operator_library_is_initialised_once_too(load):
    acl = load()
    acl.aclnnInit(None)
    with declined(REPEAT_INITIALIZE, "only once"):
        acl.aclnnInit(None)
    assert acl.control.violations() == []


def test_finalize_is_a_violation_and_ends_acl_for_good(load):
    acl = load()
    acl.aclInit(None)
    acl.aclFinalize()
    assert "aclFinalize" in acl.control.violations()[0]
    acl.control.reset()
    with declined(REPEAT_INITIALIZE, "only once"):
        acl.aclInit(None)
    with violation(acl, UNINITIALIZED, "aclFinalize has ended ACL"):
        acl.aclrtSetDevice(0)


UNBOUND_CALLS = {
    "allocate": lambda device, x: device.allocate(4),
    "free": lambda device, x: device.acl.aclrtFree(x.address),
    "pin": lambda device, x: device.pinned(4),
    "copy": lambda device, x: device.read(x),
    "create a stream": lambda device, x: device.new_stream(),
    "destroy a stream": lambda device, x: device.acl.aclrtDestroyStream(device.stream),
    "synchronise": lambda device, x: device.synchronize(),
    "prepare": lambda device, x: device.prepare("Relu", x, x),
    "capture": lambda device, x: device.acl.aclmdlRICaptureBegin(device.stream, GLOBAL),
}


@pytest.mark.parametrize("call", UNBOUND_CALLS)
def test_a_thread_without_a_context_is_caught(device, call):
    x = device.empty((4,))
    with violation(device, NO_CONTEXT, "no current context"):
        on_another_thread(UNBOUND_CALLS[call], device, x)


def test_a_launch_needs_a_context_too(device):
    x = device.empty((4,))
    executor = device.prepare("Relu", x, x)
    with violation(device, NO_CONTEXT, "no current context"):
        on_another_thread(device.launch, executor)


def test_asking_for_a_missing_context_is_no_violation(device):
    with declined(NO_CONTEXT, "no current context"):
        on_another_thread(device.acl.make, "aclrtGetCurrentContext")
    with declined(NO_CONTEXT, "no current context"):
        on_another_thread(device.acl.number, "aclrtGetDevice")
    assert device.acl.make("aclrtGetCurrentContext") == device.context
    assert device.control.violations() == []


def test_a_thread_that_binds_the_context_can_work(device):
    def work():
        device.acl.aclrtSetCurrentContext(device.context)
        return device.run("Neg", np.float32([1, -2]), Out((2,)))

    assert on_another_thread(work).tolist() == [-1, 2]


def test_a_stream_of_another_context_is_caught(acl, device):
    with closing(Device(acl)), violation(acl, STREAM_CONTEXT, "belongs to another context"):
        device.synchronize()


def test_a_destroyed_context_cannot_be_bound(acl):
    context = acl.make("aclrtCreateContext", 0)
    acl.aclrtDestroyContext(context)
    with violation(acl, NO_CONTEXT, "not one of the live contexts"):
        acl.aclrtSetCurrentContext(context)


def test_setting_and_resetting_a_device_is_counted(acl):
    acl.aclrtSetDevice(1)
    acl.aclrtSetDevice(1)
    acl.aclrtResetDevice(1)
    acl.aclrtFree(acl.make("aclrtMalloc", 4, 0))
    with violation(acl, INVALID_PARAM, "only aclrtResetDevice"):
        acl.aclrtDestroyContext(acl.make("aclrtGetCurrentContext"))
    acl.aclrtResetDevice(1)
    with violation(acl, NO_CONTEXT, "no current context"):
        acl.make("aclrtMalloc", 4, 0)
    with violation(acl, NO_CONTEXT, "reset more often than set"):
        acl.aclrtResetDevice(1)


def test_releasing_a_device_loses_its_memory_and_orphans_its_streams(load):
    acl = load()
    acl.aclInit(None)
    acl.aclrtSetDevice(0)
    address = acl.make("aclrtMalloc", 4, 0)
    acl.make("aclrtCreateStream")
    with violation(acl, INVALID_PARAM, "streams must be destroyed first"):
        acl.aclrtResetDevice(0)
    acl.aclrtSetDevice(0)
    with violation(acl, INVALID_PARAM, "lost when its device was released"):
        acl.aclrtFree(address)


def test_a_stream_with_waiting_work_cannot_be_destroyed(acl, device):
    x = device.empty((4,))
    stream = acl.make("aclrtCreateStream")
    device.launch(device.prepare("Relu", x, x), stream)
    with violation(acl, INVALID_PARAM, "must be synchronised first"):
        acl.aclrtDestroyStream(stream)
    with violation(acl, RT_PARAM_INVALID, "not one of the live streams"):
        acl.aclrtSynchronizeStream(stream)


def test_the_error_message_is_per_thread_and_clears_itself(acl):
    assert acl.unchecked("aclInit")(None) == REPEAT_INITIALIZE
    assert on_another_thread(acl.aclGetRecentErrMsg) is None
    assert acl.aclGetRecentErrMsg().startswith("emulated aclInit: ")
    assert acl.aclGetRecentErrMsg() is None


@pytest.mark.parametrize("device_id", [-1, 2])
def test_a_device_that_does_not_exist_is_caught(acl, device_id):
    with violation(acl, INVALID_DEVICE, f"no device {device_id} among 2"):
        acl.aclrtSetDevice(device_id)


def test_a_host_without_devices(acl):
    with acl.control.settings(devices=0):
        assert acl.number("aclrtGetDeviceCount") == 0
        assert acl.aclrtGetSocName() is None
        with violation(acl, NO_DEVICE, "there is no device"):
            acl.aclrtSetDevice(0)


@pytest.mark.parametrize(("visible", "physical"), [("3,1", [3, 1]), ("2,9,0", [2]), ("9", [])])
def test_visible_devices_are_renumbered(acl, visible, physical):
    with acl.control.settings(devices=4, visible_devices=visible):
        assert acl.number("aclrtGetDeviceCount") == len(physical)
        for device_id, number in enumerate(physical):
            acl.control.reset()
            with closing(Device(acl, device_id)) as device:
                assert acl.number("aclrtGetDevice") == device_id
                device.run("Neg", sample((2,)), Out((2,)))
            assert acl.control.counters()[f"launches.{number}"] == 1


def test_a_thread_launches_an_operator_on_one_device_only(acl, device):
    device.run("Neg", sample((2,)), Out((2,)))
    with closing(Device(acl, 1)) as second, violation(acl, INVALID_ARGUMENT, "on another device"):
        second.run("Neg", sample((2,)), Out((2,)))


def test_devices_share_no_memory_workspace_or_executor(acl, device):
    foreign = device.empty((1024,))
    executor = device.prepare("Relu", foreign, foreign)
    with closing(Device(acl, 1)) as second:
        own = second.empty((4,))
        with violation(acl, INVALID_PARAM, "belongs to device 0, not to device 1"):
            second.read(foreign)
        with violation(acl, INVALID_ARGUMENT, "self belongs to device 0"):
            second.run("Relu", foreign, Out((1024,)))
        with violation(acl, INVALID_ARGUMENT, "made on another device"):
            second.launch(executor)
        with violation(acl, INVALID_ARGUMENT, "the workspace belongs to device 0"):
            second.launch(replace(second.prepare("Relu", own, own), workspace=foreign.address))


def test_many_threads_compute_on_several_devices(acl):
    def work(number):
        with closing(Device(acl, number % 2)) as device:
            for step in range(20):
                a, b = sample((64, 64), seed=number), sample((64, 64), seed=step)
                device.check(
                    "Matmul", a, b, expected=np.einsum("ij,jk", a, b), after=[0], atol=1e-4
                )

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(4)))
    counters = acl.control.counters()
    assert (counters["launches.0"], counters["launches.1"]) == (40, 40)


def test_threads_that_share_a_stream_each_see_their_work_done(acl, device):
    tensors = [device.tensor(np.zeros(4096, "int32")) for _ in range(4)]
    one = device.tensor(np.int32([1]))
    executors = [[device.prepare("Add", x, one, 1, x) for _ in range(30)] for x in tensors]

    def work(x, additions):
        acl.aclrtSetCurrentContext(device.context)
        for count, executor in enumerate(additions, 1):
            device.launch(executor)
            device.synchronize()
            assert (device.read(x) == count).all()

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, tensors, executors))
