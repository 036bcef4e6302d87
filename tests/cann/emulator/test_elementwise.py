"""Element-wise operators against numpy, on every type that they accept and no other."""

import math

import ml_dtypes  # noqa: F401 - gives NumPy the name bfloat16
import numpy as np
import pytest
from cann.emulator.acl import INVALID_ARGUMENT
from cann.emulator.device import ALL_TYPES, FLOATS, NUMBERS, REALS, TYPES, Out, sample, violation

pytestmark = [pytest.mark.emulated, pytest.mark.native]

erf = np.vectorize(math.erf, otypes=["float64"])
INDICES = ("int32", "int64")


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def tanh_gelu(x):
    return x / 2 * (1 + np.tanh(np.sqrt(2 / np.pi) * (x + 0.044715 * x**3)))


# The operator, its types, the arguments after the tensor, and the reference.
UNARY = [
    ("Abs", ALL_TYPES, [], np.abs),
    ("Neg", (*REALS, *INDICES, "int8", "bfloat16"), [], np.negative),
    ("Exp", REALS, [], np.exp),
    ("Log", REALS, [], np.log),
    ("Sin", REALS, [], np.sin),
    ("Cos", REALS, [], np.cos),
    ("Floor", REALS, [], np.floor),
    ("Ceil", REALS, [], np.ceil),
    ("Round", (*REALS, *INDICES), [], np.rint),
    ("Reciprocal", REALS, [], np.reciprocal),
    ("Sqrt", REALS, [], np.sqrt),
    ("Erf", REALS, [], erf),
    ("Sign", (*REALS, *INDICES, "bool"), [], lambda x: np.nan_to_num(np.sign(x))),
    ("Tanh", FLOATS, [], np.tanh),
    ("Relu", (*FLOATS, "int8", "int32"), [], lambda x: np.maximum(x, 0)),
    ("Sigmoid", FLOATS, [], sigmoid),
    ("Silu", FLOATS, [], lambda x: x * sigmoid(x)),
    ("Mish", FLOATS, [], lambda x: x * np.tanh(np.logaddexp(x, 0))),
    ("Hardswish", FLOATS, [], lambda x: x * np.clip(x / 6 + 0.5, 0, 1)),
    ("GeluV2", FLOATS, [0], lambda x: x / 2 * (1 + erf(x / np.sqrt(2)))),
    ("GeluV2", FLOATS, [1], tanh_gelu),
    ("LeakyRelu", FLOATS, [0.25], lambda x: np.where(x < 0, x / 4, x)),
    ("Elu", FLOATS, [2.0, 3.0, 0.5], lambda x: 3 * np.where(x > 0, x, 2 * np.expm1(x / 2))),
    ("Softplus", FLOATS, [2.0, 3.0], lambda x: np.where(x > 1.5, x, np.logaddexp(2 * x, 0) / 2)),
    ("Clamp", NUMBERS, [1, 3], lambda x: np.clip(x, 1, 3)),
    ("Clamp", NUMBERS, [None, 3], lambda x: np.minimum(x, 3)),
    ("Clamp", NUMBERS, [1, None], lambda x: np.maximum(x, 1)),
    ("PowTensorScalar", NUMBERS, [2], np.square),
    ("Muls", ["float32", "float16"], [0.25], lambda x: x / 4),
]

EXTREME_TYPES = (*REALS, *INDICES, "int8", "bool")
BINARY = [
    ("Add", NUMBERS, [3], lambda a, b: a + 3 * b),
    ("Sub", NUMBERS, [3], lambda a, b: a - 3 * b),
    ("Mul", ALL_TYPES, [], np.multiply),
    ("Maximum", EXTREME_TYPES, [], np.maximum),
    ("Minimum", EXTREME_TYPES, [], np.minimum),
    ("EqTensor", ALL_TYPES, [], np.equal),
    ("GtTensor", ALL_TYPES, [], np.greater),
    ("GeTensor", (*REALS, *INDICES, "int8", "uint8"), [], np.greater_equal),
    ("LogicalAnd", ALL_TYPES, [], np.logical_and),
    ("LogicalOr", ALL_TYPES, [], np.logical_or),
]


def awkward(shape, dtype, seed=0):
    """A sample that also has ties, zeros and, where the type has them, infinities and NaN."""
    values = sample(shape, dtype, seed)
    special = [0, 1, 0.5, 1.5, -2.5, 100, -100, np.inf, -np.inf, np.nan]
    count = len(special) if values.dtype.kind == "f" else 2
    values.flat[:count] = special[:count]
    return values


def in_double(reference, *arrays):
    """The reference's result, rounded once."""
    dtype = arrays[0].dtype
    with np.errstate(all="ignore"):
        result = reference(
            *(a.astype("int64" if dtype.kind in "biu" else "float64") for a in arrays)
        )
        return result if result.dtype == bool else result.astype(dtype)


@pytest.mark.parametrize(("operator", "types", "arguments", "reference"), UNARY)
def test_unary(device, operator, types, arguments, reference):
    for dtype in types:
        x = awkward((3, 17), dtype)
        device.check(operator, x, *arguments, expected=in_double(reference, x), atol=1e-12)
    for dtype in TYPES.keys() - types:
        x = device.view(None, (2,), dtype)
        with violation(device, INVALID_ARGUMENT, "self cannot have type"):
            device.run(operator, x, *arguments, x)


@pytest.mark.parametrize(("operator", "types", "arguments", "reference"), BINARY)
def test_binary(device, operator, types, arguments, reference):
    for dtype in types:
        a, b = awkward((2, 1, 1, 11), dtype), awkward((12, 1), dtype, seed=1)
        device.check(operator, a, b, *arguments, expected=in_double(reference, a, b))
    for dtype in TYPES.keys() - types:
        x = device.view(None, (2,), dtype)
        with violation(device, INVALID_ARGUMENT, "self cannot have type"):
            device.run(operator, x, x, *arguments, x)


@pytest.mark.parametrize("shapes", [((), ()), ((), (3,)), ((0, 3), (1,)), ((2, 1) * 4, (1, 2) * 4)])
def test_scalars_empty_tensors_and_rank_8_broadcast(device, shapes):
    a, b = (sample(shape, seed=seed) for seed, shape in enumerate(shapes))
    device.check("Mul", a, b, expected=a * b)


def test_mixed_types_are_promoted(device):
    device.check("Mul", np.int32([3]), np.float16([0.5]), expected=np.float16([1.5]))
    device.check("Mul", np.int8([-100]), np.uint8([200]), expected=np.int16([-20000]))


def test_integers_are_exact_and_wrap_around(device):
    large = np.int64([2**53 + 1, 2**63 - 1, -(2**63)])
    device.check("Add", large, np.int64([1]), 1, expected=large + 1)
    device.check("Mul", large, large, expected=large * large)
    device.check("Abs", large, expected=np.abs(large))
    device.check("GtTensor", large, np.int64([2**53]), expected=large > 2**53)


@pytest.mark.parametrize("dtype", REALS)
def test_real_division_and_power(device, dtype):
    a, b = awkward((11,), dtype), awkward((12, 1), dtype, seed=1)
    device.check("Div", a, b, expected=in_double(np.divide, a, b))
    device.check("DivMod", a, b, 1, expected=np.trunc(in_double(np.divide, a, b)))
    device.check("DivMod", a, b, 2, expected=np.floor(in_double(np.divide, a, b)))
    device.check("PowTensorTensor", a, b, expected=in_double(np.power, a, b))


@pytest.mark.parametrize("dtype", ["int8", "int16", *INDICES])
def test_integer_division_and_power(device, dtype):
    a, b = np.array([7, -7, 7, -7, 6], dtype), np.array([2, 2, -2, -2, -1], dtype)
    device.check("Div", a, b, expected=np.float32(a / b))
    device.check("DivMod", a, b, 1, expected=np.trunc(a / b).astype(dtype))
    device.check("DivMod", a, b, 2, expected=a // b)
    device.check("PowTensorTensor", a, abs(b), expected=a ** abs(b))


def test_truncating_division_goes_through_float_but_for_int32_on_a2(device):
    odd = 2**24 + 1
    device.check("DivMod", np.int32([odd]), np.int32([1]), 1, expected=np.int32([odd]))
    device.check("DivMod", np.int64([odd]), np.int64([1]), 1, expected=np.int64([odd - 1]))
    with device.control.settings(soc="Ascend310P3"):
        device.check("DivMod", np.int32([odd]), np.int32([1]), 1, expected=np.int32([odd - 1]))


def test_divisions_that_trap_on_a_cpu_do_not_stop_the_host(device):
    a, b = np.int64([1, -(2**63)]), np.int64([0, -1])
    device.check("DivMod", a, b, 2, expected=np.int64([-1, -(2**63)]))


@pytest.mark.parametrize("dtype", ALL_TYPES)
def test_where_and_not(device, dtype):
    flags, a, b = sample((4, 1, 1), "bool"), awkward((11,), dtype), sample((3, 1), dtype)
    device.check("SWhere", flags, a, b, expected=np.where(flags, a, b))
    device.check("LogicalNot", a, expected=np.logical_not(a))


@pytest.mark.parametrize("source", ALL_TYPES)
def test_cast(device, source):
    x = abs(sample((20,), source)) if source in REALS else sample((20,), source)
    for target in ALL_TYPES:
        device.check("Cast", x, target, expected=x.astype(target))


def test_cast_truncates_and_turns_nan_into_zero(device):
    device.check("Cast", np.float32([-1.9, 1.9, np.nan]), "int32", expected=np.int32([-1, 1, 0]))


def test_every_float16_and_every_tie_between_two_converts_exactly(device):
    halves = np.arange(2**16, dtype="uint16").view("float16")
    widened = device.run("Cast", halves, "float32", Out(halves.shape))
    np.testing.assert_array_equal(widened, halves)

    positive = np.append(halves[:0x7C00].astype("float32"), np.float32(2**16))
    ties = (positive[:-1] + positive[1:]) / 2
    x = np.concatenate([positive, ties, -ties, np.nextafter(ties, 0), np.nextafter(ties, np.inf)])
    with np.errstate(over="ignore"):
        expected = x.astype("float16")
    narrowed = device.run("Cast", x, "float16", Out(x.shape, "float16"))
    np.testing.assert_array_equal(narrowed.view("uint16"), expected.view("uint16"))
