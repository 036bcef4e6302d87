"""Operators that index, sort and scan, the integer product, and bfloat16, against numpy."""

import ml_dtypes
import numpy as np
import pytest
from cann.emulator.acl import KERNEL_FAULT
from cann.emulator.device import FLOATS, NUMBERS, Out, sample, violation

pytestmark = [pytest.mark.emulated, pytest.mark.native]

INVALID = 161002


@pytest.mark.parametrize("dtype", FLOATS)
def test_trigonometry_and_the_remainder(device, dtype):
    x = np.linspace(-0.9, 0.9, 7).astype(dtype)
    for name in ("Tan", "Sinh", "Cosh", "Asin", "Acos", "Atan", "Asinh", "Atanh"):
        device.check(
            name, x, expected=getattr(np, name.lower().replace("a", "arc", name[0] == "A"))(x)
        )
    device.check("Acosh", x + 2, expected=np.arccosh(x + 2))
    # The kernel's products are exact with this divisor.
    divisor = np.array([-0.5], dtype)
    device.check("FmodTensor", 5 * x, divisor, expected=np.fmod(5 * x, divisor))
    wide = x.astype("float64")
    device.check("FmodTensor", 5 * wide, wide[:1], expected=np.fmod(5 * wide, wide[:1]))


@pytest.mark.parametrize("dtype", NUMBERS)
def test_index_copy_writes_in_place(device, dtype):
    x, rows = sample((4, 3), dtype), sample((2, 3), dtype)[::-1]
    target = device.tensor(x)
    device.enqueue("InplaceIndexCopy", target, 0, np.array([3, 1]), rows)
    device.synchronize()
    x[[3, 1]] = rows
    np.testing.assert_array_equal(device.read(target), x)


def test_index_add_sums_repeats_and_faults_outside(device):
    x, terms = np.int32([[1, 2, 3]]), np.int32([[10, 20]])
    device.check("IndexAdd", x, 1, np.array([2, 2]), terms, 2, expected=np.int32([[1, 2, 63]]))
    with violation(device, KERNEL_FAULT, "the index -1"):
        device.run("IndexAdd", x, 1, np.array([0, -1]), terms, 1, Out((1, 3), "int32"))


def test_only_a_stable_sort_keeps_the_order_of_ties(device):
    x = np.float32([[2, np.nan, 1, 2]]).T
    outputs = Out(x.shape), Out(x.shape, "int64")
    values, order = device.run("Sort", x, True, 0, True, *outputs)
    np.testing.assert_array_equal(values.ravel(), [np.nan, 2, 2, 1])
    assert order.ravel().tolist() == [1, 0, 3, 2]
    assert device.run("Sort", x, False, 0, False, *outputs)[1].ravel().tolist() == [2, 3, 0, 1]


@pytest.mark.parametrize("dtype", NUMBERS)
def test_cumsum(device, dtype):
    x = np.array([[1, 2], [3, 4], [5, 6]], dtype)
    device.check("CumsumV2", x, 0, False, False, expected=x.cumsum(0, dtype))
    device.check("CumsumV2", x, 0, True, True, expected=np.array([[8, 10], [5, 6], [0, 0]], dtype))


def test_only_an_a2_has_int32_products_and_bfloat16(device):
    a, b = sample((3, 5), "int8"), sample((4, 5), "int8")
    product = "QuantMatmulV3", a, b, np.float32([1]), None, None, False, True
    device.check(*product, expected=a.astype(np.int32) @ b.T)
    x = np.float32([1 + 2**-8, 1 + 3 * 2**-8, 1e38])
    cast = "Cast", x, ml_dtypes.bfloat16, Out(x.shape, "bfloat16")
    np.testing.assert_array_equal(device.run(*cast), x.astype(ml_dtypes.bfloat16))
    with device.control.settings(soc="Ascend310P3"):
        with violation(device, INVALID, "no int32 result"):
            device.run(*product, Out((3, 4), "int32"))
        with violation(device, INVALID, "bfloat16"):
            device.run(*cast)
