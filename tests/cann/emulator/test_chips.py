"""What each chip lacks, and where its kernels are inexact, as CANN's sources have it."""

import numpy as np
import pytest
from cann.emulator.acl import INVALID_ARGUMENT, KERNEL_NOT_FOUND, WITHIN_DEVICE
from cann.emulator.control import A2, A3, B310, CHIPS, FIRST_910, P310
from cann.emulator.device import Out, declined, sample, violation

pytestmark = [pytest.mark.emulated, pytest.mark.native]

OLDER = {P310, B310, FIRST_910}
OLDEST = {P310, FIRST_910}
ODD = 2**24 + 1
i32, i64, f32 = np.int32, np.int64, np.float32

#: The chips with the fault, the call, the result's type, the right result and the kernel's.
FAULTS = {
    "floor-division": (CHIPS, ("DivMod", i32([ODD]), i32([1]), 2), i32, ODD, ODD - 1),
    "remainder": (CHIPS, ("FmodTensor", f32([1e10]), f32([3])), f32, 1, 0),
    "sign-of-nan": (CHIPS, ("Sign", f32([np.nan])), f32, np.nan, 0),
    "int8": (CHIPS, ("Cast", i32([4097]), "int8"), np.int8, 1, 0),
    "uint8": ({B310, FIRST_910}, ("Cast", i64([4097]), "uint8"), np.uint8, 1, 0),
    "to-int64": (OLDEST, ("Cast", f32([2**40]), "int64"), i64, 2**40, 2**31 - 1),
    "from-int64": (OLDEST, ("Cast", i64([2**40]), "float32"), f32, 2**40, 2**31),
    "where": (OLDEST, ("SWhere", np.array([True]), i32([ODD]), i32([0])), i32, ODD, ODD - 1),
    "greater": (OLDEST, ("GtTensor", i32([2**31 - 1]), i32([-9])), bool, True, False),
    "at-least": (OLDEST, ("GeTensor", i32([-(2**31)]), i32([9])), bool, False, True),
    **{name: (OLDEST, (name, f32([-1e12])), f32, -1e12, -(2**31)) for name in ("Floor", "Ceil")},
    "round": (OLDEST, ("Round", f32([1e12])), f32, 1e12, 2**31),
}


@pytest.fixture(params=CHIPS)
def chip(request, device):
    with device.control.settings(soc=request.param):
        yield request.param


def test_kernels_are_inexact_on_the_chips_where_canns_are(device, chip):
    for name, (chips, call, dtype, right, wrong) in FAULTS.items():
        expected = np.array([wrong if chip in chips else right], dtype)
        np.testing.assert_array_equal(device.run(*call, Out((1,), np.dtype(dtype))), expected, name)


def test_only_the_first_910_sorts_float_as_float16(device, chip):
    _, order = device.run("Sort", f32([1.0001, 1]), True, 0, False, Out((2,)), Out((2,), "int64"))
    assert order.tolist() == ([0, 1] if chip == FIRST_910 else [1, 0])


def test_index_add_also_changes_its_input(device):
    x = device.tensor(f32([1, 2]))
    device.run("IndexAdd", x, 0, i64([1]), f32([5]), 1.0, Out((2,)))
    assert device.read(x).tolist() == [1, 7]


def test_an_average_spreads_an_infinity_over_its_group_of_channels(device):
    x = np.ones((1, 9, 1, 2), f32)
    x[0, 0, 0, 0] = np.inf
    y = device.run("AvgPool2d", x, [1], [1], [0], False, True, 0, 0, Out(x.shape))
    np.testing.assert_array_equal(y[0, :, 0].T, [[np.inf, *[np.nan] * 7, 1], [1] * 9])


@pytest.mark.parametrize("stored", [3, 16])
def test_the_oldest_chips_finish_the_block_that_ends_a_storage(device, chip, stored):
    whole = device.tensor(np.zeros(16, f32))
    device.run("Relu", np.ones(3, f32), device.view(whole.address, (3,), stored=stored))
    spoilt = np.flatnonzero(np.isnan(device.read(whole))).tolist()
    assert spoilt == ([3, 4, 5, 6, 7] if chip in OLDEST and stored == 3 else [])


IMAGE, ONE = sample((1, 1, 2, 2)), f32([1])
POOL = [2], [2], 0, [0], [1], 0
SAVED = Out((1,)), Out((1,))
#: The chips that refuse a call, and their reason.
REFUSED = [
    (
        {B310},
        "not supported",
        ("BatchNorm", IMAGE, *[ONE] * 4, False, 0, 0, Out(IMAGE.shape), *SAVED),
    ),
    (OLDER, "type float", ("MaxPool", IMAGE, *POOL, Out((1, 1, 1, 1)))),
    ((), "", ("MaxPool", np.float16(IMAGE), *POOL, Out((1, 1, 1, 1), "float16"))),
    (OLDER, "cannot keep float", ("Matmul", ONE, ONE, Out(()), 0)),
    (CHIPS, "type uint8", ("Maximum", np.uint8([1]), np.uint8([1]), Out((1,), "uint8"))),
    (CHIPS, "type int16", ("Minimum", np.int16([1]), np.int16([1]), Out((1,), "int16"))),
    (CHIPS, "type bool", ("InplaceIndexCopy", ONE > 0, 0, i64([0]), ONE > 0)),
]


def test_calls_are_refused_on_the_chips_that_lack_them(device, chip):
    for chips, words, call in REFUSED:
        if chip in chips:
            with violation(device, INVALID_ARGUMENT, words):
                device.run(*call)
        else:
            device.run(*call)


def test_a_310b_has_arg_min_only_from_floats_to_int32(device):
    with device.control.settings(soc=B310):
        device.check("ArgMin", f32([2, 1]), 0, True, expected=i32([1]))
        for x, result in [(f32([2, 1]), "int64"), (i32([2, 1]), "int32")]:
            with declined(KERNEL_NOT_FOUND, "only from floats to int32"):
                device.run("ArgMin", x, 0, True, Out((1,), result))


@pytest.mark.parametrize(("soc", "mode"), [(A2, 1), (A3, 1), (P310, 1), (B310, 0), (FIRST_910, 1)])
def test_only_a_310b_is_its_own_host(acl, soc, mode):
    with acl.control.settings(soc=soc):
        assert acl.number("aclrtGetRunMode") == mode


def test_a_310b_takes_any_kind_of_copy(device):
    x, target = sample((4,)), device.empty((4,))
    with device.control.settings(soc=B310):
        device.acl.aclrtMemcpy(target.address, x.nbytes, x.ctypes.data, x.nbytes, WITHIN_DEVICE)
        np.testing.assert_array_equal(device.read(target), x)
