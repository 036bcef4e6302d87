"""Tensors, lists, executors and workspaces."""

import ctypes
from dataclasses import replace

import numpy as np
import pytest
from cann.emulator.acl import DECLARATIONS, INVALID_ARGUMENT, NULL_ARGUMENT, OPERATORS
from cann.emulator.device import declined, integers, sample, violation

pytestmark = [pytest.mark.emulated, pytest.mark.native]

X = sample((2, 3))


def test_an_executor_is_used_up_by_its_launch(acl, device):
    executor = device.prepare("Neg", X, device.empty(X.shape))
    device.launch(executor)
    device.synchronize()
    with violation(acl, INVALID_ARGUMENT, "not one of the live executors"):
        device.launch(executor)
    with violation(acl, INVALID_ARGUMENT, "not one of the live executors"):
        acl.aclDestroyAclOpExecutor(executor.handle)


def test_a_repeatable_executor_lives_until_it_is_destroyed(acl, device):
    total = device.tensor(np.int32([0]))
    executor = device.prepare("Add", total, np.int32([5]), 1, total)
    acl.aclSetAclOpExecutorRepeatable(executor.handle)
    for _ in range(3):
        device.launch(executor)
    device.synchronize()
    assert device.read(total) == 15
    assert acl.control.live()["executors"] == 1
    acl.aclDestroyAclOpExecutor(executor.handle)


def test_a_tensor_moves_for_later_launches_and_not_for_queued_ones(acl, device):
    x, y, other = device.tensor(X), device.empty(X.shape), device.empty(X.shape)
    executor = device.prepare("Neg", x, y)
    with violation(acl, INVALID_ARGUMENT, "not repeatable"):
        acl.aclSetTensorAddr(executor.handle, 1, y.handle, other.address)
    acl.aclSetAclOpExecutorRepeatable(executor.handle)
    with violation(acl, INVALID_ARGUMENT, "another tensor object"):
        acl.aclSetTensorAddr(executor.handle, 1, other.handle, other.address)
    device.launch(executor)
    acl.aclSetTensorAddr(executor.handle, 0, x.handle, y.address)
    acl.aclSetTensorAddr(executor.handle, 1, y.handle, other.address)
    device.launch(executor)
    device.synchronize()
    acl.aclDestroyAclOpExecutor(executor.handle)
    np.testing.assert_array_equal(device.read(other), X)


def test_a_generated_operator_finds_its_tensors_by_index(acl, device):
    y = device.empty(X.shape)
    executor = device.prepare("RmsNorm", X, sample((3,)), 1e-5, y, device.empty((2, 1)))
    acl.aclSetAclOpExecutorRepeatable(executor.handle)
    with violation(acl, INVALID_ARGUMENT, "the index"):
        acl.aclSetTensorAddr(executor.handle, 0, y.handle, y.address)
    acl.aclSetTensorAddr(executor.handle, 2, y.handle, y.address)
    acl.aclDestroyAclOpExecutor(executor.handle)


@pytest.mark.parametrize(
    "call",
    [
        lambda y: ("InplaceCopy", y, X),
        lambda y: ("Cast", X, "float32", y),
        lambda y: ("Permute", X, [0, 1], y),
        lambda y: ("Cat", [X], 0, y),
    ],
)
def test_a_plain_copy_cannot_be_repeated_but_runs_once(acl, device, call):
    y = device.empty(X.shape)
    executor = device.prepare(*call(y))
    with declined(561000, "cannot be repeated"):
        acl.aclSetAclOpExecutorRepeatable(executor.handle)
    device.launch(executor)
    device.synchronize()
    np.testing.assert_array_equal(device.read(y), X)


def test_an_executor_serves_only_its_own_operator(device):
    executor = device.prepare("Neg", X, device.empty(X.shape))
    with violation(device, INVALID_ARGUMENT, "made for another operator"):
        device.launch(replace(executor, name="aclnnAbs"))


def test_arguments_must_live_until_the_launch_but_no_longer(acl, device):
    x, y = device.tensor(X), device.empty(X.shape)
    early, late = (device.describe(x.address, X.shape) for _ in range(2))
    executor = device.prepare("Neg", early, y)
    acl.aclDestroyTensor(early.handle)
    with violation(acl, INVALID_ARGUMENT, "destroyed before the launch"):
        device.launch(executor)
    device.enqueue("Neg", late, y)
    acl.aclDestroyTensor(late.handle)
    device.synchronize()
    np.testing.assert_array_equal(device.read(y), -X)


def test_destroying_a_list_destroys_its_tensors(acl, device):
    tensor = device.describe(None, (0,))
    acl.aclDestroyTensorList(acl.aclCreateTensorList(integers([tensor.handle]), 1))
    with violation(acl, INVALID_ARGUMENT, "not one of the live tensors"):
        acl.aclDestroyTensor(tensor.handle)


def test_strides_and_offsets_count_elements(device):
    stored = sample((6, 5), "float64")
    address = device.tensor(stored).address
    view = device.view(address, (2, 3), "float64", strides=(2, 10), offset=6, stored=30)
    device.check("Neg", view, expected=-stored[1::2, 1::2].T)


def test_a_strided_output_leaves_its_gaps_alone(device):
    whole = device.tensor(np.zeros((2, 6), "float32"))
    device.run("Neg", X, device.view(whole.address, (2, 3), strides=(6, 2), offset=1, stored=12))
    expected = np.zeros((2, 6), "float32")
    expected[:, 1::2] = -X
    np.testing.assert_array_equal(device.read(whole), expected)


@pytest.mark.parametrize(
    ("words", "shape", "layout"),
    [
        ("a stride is negative", (4,), {"strides": (-1,), "offset": 3}),
        ("the offset is negative", (4,), {"offset": -1}),
        ("reaches past its storage", (4,), {"strides": (4,)}),
        ("reaches past its storage", (4,), {"offset": 1}),
        ("reaches past its storage", (4,), {"strides": (2**62,)}),
        ("a dimension is negative", (-1,), {}),
        ("the shape is too large", (2**40, 2**40), {}),
    ],
)
def test_a_bad_tensor_is_caught_and_not_made(device, words, shape, layout):
    with violation(device, None, words):
        device.view(device.allocate(16), shape, **layout)


def test_a_tensor_must_fit_its_allocation(device):
    with violation(device, INVALID_ARGUMENT, "out needs 24 bytes, but its allocation has only 20"):
        device.run("Neg", X, device.view(device.allocate(20), X.shape))


@pytest.mark.parametrize("strides", [(0, 1), (1, 1), (0, 8), (8, 4)])
def test_an_output_cannot_overlap_itself(device, strides):
    out = device.view(device.allocate(128), X.shape, strides=strides, stored=32)
    with violation(device, INVALID_ARGUMENT, "make it overlap itself"):
        device.run("Neg", X, out)


def test_only_an_elementwise_output_may_lie_on_an_input_and_only_exactly(device):
    square = sample((4, 4))
    x = device.tensor(square)
    device.run("Neg", x, x)
    np.testing.assert_array_equal(device.read(x), -square)
    shifted = [device.view(x.address, (8,), offset=offset, stored=16) for offset in (0, 4)]
    transposed = device.view(x.address, (4, 4), strides=(1, 4))
    for call in (("Neg", *shifted), ("Neg", transposed, x), ("Softmax", x, 0, x)):
        with violation(device, INVALID_ARGUMENT, "out overlaps self"):
            device.run(*call)


def test_a_bad_workspace_is_caught(device):
    x = device.empty((1024,))
    y = device.empty((1024,))
    for words, change in (
        ("the workspace has 8 bytes", {"workspace_size": 8}),
        ("the workspace is not device memory", {"workspace": None}),
        ("the workspace overlaps out", {"workspace": y.address}),
        ("allocation has only 64", {"workspace": device.allocate(64)}),
    ):
        with violation(device, INVALID_ARGUMENT, words):
            device.launch(replace(device.prepare("Neg", x, y), **change))


def test_a_workspace_is_shared_within_a_stream_but_not_between_streams(device):
    first, second, third = (device.prepare("Neg", X, device.empty(X.shape)) for _ in range(3))
    device.launch(first)
    device.launch(replace(second, workspace=first.workspace))
    with violation(device, INVALID_ARGUMENT, "another stream is using the workspace"):
        device.launch(replace(third, workspace=first.workspace), device.new_stream())
    device.synchronize()


def test_a_workspace_is_overwritten(device):
    executor = device.prepare("Neg", X, device.empty(X.shape))
    device.write(executor.workspace, X)
    device.launch(executor)
    device.synchronize()
    assert np.isnan(device.read(device.view(executor.workspace, X.shape))).all()


@pytest.mark.parametrize("operator", sorted(OPERATORS))
def test_every_operator_catches_null_arguments(acl, device, operator):
    name = f"aclnn{operator}GetWorkspaceSize"
    nulls = [None if kind.endswith("*") else 0 for kind in DECLARATIONS[name][1][:-2]]
    with violation(acl, NULL_ARGUMENT, "is null"):
        getattr(acl, name)(*nulls, ctypes.byref(ctypes.c_uint64()), ctypes.byref(ctypes.c_void_p()))
    with violation(acl, NULL_ARGUMENT, "workspaceSize or executor is null"):
        getattr(acl, name)(*nulls, None, None)
    with violation(acl, NULL_ARGUMENT, "the executor is null"):
        getattr(acl, f"aclnn{operator}")(None, 0, None, device.stream)
