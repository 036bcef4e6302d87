"""Weights in the matrix unit's own formats, and operands of two types."""

import ctypes

import numpy as np
import pytest
from cann.emulator.acl import INVALID_ARGUMENT
from cann.emulator.device import Out, declined, integers, sample, violation

pytestmark = [pytest.mark.emulated, pytest.mark.native, pytest.mark.usefixtures("on_310p")]

FLOAT16, FRACTAL_NZ = 1, 29
KEEP, ALLOW_LOWER = 0, 1
X, W = np.round(sample((3, 20), "float16")), np.round(sample((20, 35), "float16"))


def blocked(device, storage=(3, 2, 16, 16)):
    strips = device.tensor(np.pad(W, [(0, 12), (0, 13)]).reshape(32, 3, 16).transpose(1, 0, 2))
    return device.view(strips.address, W.shape, "float16", stored=storage, label=FRACTAL_NZ)


def converted_size(device, shape, groups):
    extents, count = device.acl.aclCreateIntArray(integers(shape), 4), ctypes.c_uint64()
    try:
        calculate = device.acl.aclnnCalculateConvolutionWeightSize
        calculate(extents, False, groups, FLOAT16, ctypes.byref(count))
    finally:
        device.acl.aclDestroyIntArray(extents)
    return count.value


def test_a_product_reads_a_blocked_matrix(device):
    device.check("Matmul", X, blocked(device), expected=X @ W, after=[KEEP])
    with violation(device, INVALID_ARGUMENT, "has the wrong shape"):
        device.run("Matmul", X, blocked(device, (2, 3, 16, 16)), Out((3, 35), "float16"), KEEP)
    with violation(device, INVALID_ARGUMENT, "out cannot have type"):
        device.run("Matmul", X, blocked(device), Out((3, 35)), KEEP)
    with device.control.settings(shortcuts="refuse"), declined(INVALID_ARGUMENT, "FRACTAL_NZ"):
        device.run("Matmul", X, blocked(device), Out((3, 35), "float16"), KEEP)


def test_float16_operands_can_give_float_sums(device):
    row, ones = np.float16([[60_000, 60_000, 1]]), np.ones((3, 1), "float16")
    assert device.run("Matmul", row, ones, Out((1, 1)), ALLOW_LOWER).item() == 120_001
    bias = np.float32([0.5])
    assert device.run("Addmm", bias, row, ones, 1.0, 1.0, Out((1, 1)), KEEP).item() == 120_001.5


def test_a_deep_product_is_rounded_before_its_bias(device):
    def addmm(depth):
        a, b = np.full((1, depth), 200, "float16"), np.full((depth, 1), 50, "float16")
        out = Out((1, 1), "float16")
        return device.run("Addmm", np.float16([-60_000]), a, b, 1.0, 1.0, out, KEEP).item()

    assert (addmm(7), addmm(8)) == (10_000, np.inf)


@pytest.mark.parametrize(
    ("shape", "groups", "count"),
    [((64, 3, 7, 7), 1, 50176), ((32, 1, 3, 3), 32, 4608), ((20, 5, 3, 3), 10, 18432)],
)
def test_a_converted_weight_has_the_size_that_cann_gives(device, shape, groups, count):
    assert converted_size(device, shape, groups) == count


def test_only_the_converted_object_describes_a_converted_weight(device):
    x, w = np.round(sample((1, 4, 3, 3), "float16")), np.round(sample((6, 2, 2, 2), "float16"))
    address = device.allocate(2 * converted_size(device, w.shape, 2))
    weight = device.view(address, w.shape, "float16")
    device.enqueue("TransConvolutionWeight", w, False, 2, weight)

    def convolve(weight, x=x, groups=2):
        out = Out((1, 6, 2, 2), "float16")
        window = ([1, 1], [0, 0], [1, 1], False, [], groups)
        return device.run("Convolution", x, weight, None, *window, out, KEEP)

    np.testing.assert_array_equal(convolve(weight), convolve(w))
    assert not np.array_equal(convolve(device.view(address, w.shape, "float16")), convolve(w))
    with violation(device, INVALID_ARGUMENT, "converted for another convolution"):
        convolve(weight, x[:, :2], groups=1)
    with violation(device, INVALID_ARGUMENT, "is a converted weight"):
        device.run("Neg", weight, Out(w.shape, "float16"))
    with device.control.settings(soc="Ascend910A"), violation(device, INVALID_ARGUMENT, "a 310P"):
        converted_size(device, w.shape, 2)
