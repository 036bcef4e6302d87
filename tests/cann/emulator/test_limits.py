"""Arguments that CANN refuses. Each case changes one thing about a call that is accepted."""

import numpy as np
import pytest
from cann.emulator.acl import INVALID_ARGUMENT, NULL_ARGUMENT
from cann.emulator.device import NCHW, ND, violation

pytestmark = [pytest.mark.emulated, pytest.mark.native]


def zeros(*shape, dtype="float32"):
    return np.zeros(shape, dtype)


def unlabelled(*shape):
    return lambda device: device.empty(shape, label=ND)


IMAGE = zeros(1, 2, 4, 4)
MATRIX = zeros(2, 2)
INTEGERS = zeros(2, 2, dtype="int32")
PAIR = zeros(2)
POOL = {"x": IMAGE, "kernel": [2, 2], "strides": [2, 2]}
POOLED = zeros(1, 2, 2, 2)
ACCEPTED = {
    "Abs": {"x": MATRIX, "out": MATRIX},
    "Add": {"a": INTEGERS, "b": INTEGERS, "alpha": 1, "out": INTEGERS},
    "Addmm": {"c": PAIR, "a": MATRIX, "b": MATRIX, "beta": 1, "alpha": 1, "out": MATRIX, "math": 0},
    "Amax": {"x": MATRIX, "axes": [0], "keep": False, "out": PAIR},
    "ArgMax": {"x": MATRIX, "axis": 0, "keep": False, "out": zeros(2, dtype="int64")},
    "AvgPool2d": POOL
    | {"pads": [0], "ceil": False, "count": False, "divisor": 0, "math": 2, "out": POOLED},
    "BatchNorm": {
        "x": IMAGE,
        "scale": PAIR,
        "shift": PAIR,
        "mean": PAIR,
        "variance": PAIR,
        "training": False,
        "momentum": 0,
        "epsilon": 1,
        "out": IMAGE,
        "saved_mean": PAIR,
        "saved_invstd": PAIR,
    },
    "Cast": {"x": MATRIX, "to": "int32", "out": INTEGERS},
    "Cat": {"parts": [PAIR, PAIR], "axis": 0, "out": zeros(4)},
    "Clamp": {"x": PAIR, "min": None, "max": 1.0, "out": PAIR},
    "ConstantPadNd": {"x": PAIR, "pads": [1, 1], "value": 0, "out": zeros(4)},
    "Convolution": {
        "x": IMAGE,
        "w": zeros(2, 2, 1, 1),
        "bias": PAIR,
        "strides": [1, 1],
        "pads": [0, 0],
        "dilations": [1, 1],
        "transposed": False,
        "output_pads": [0, 0],
        "groups": 1,
        "out": IMAGE,
        "math": 2,
    },
    "Div": {"a": INTEGERS, "b": INTEGERS, "out": MATRIX},
    "Flip": {"x": MATRIX, "axes": [0], "out": MATRIX},
    "GatherV2": {"x": PAIR, "axis": 0, "index": INTEGERS, "out": MATRIX},
    "GeluV2": {"x": PAIR, "approximate": 0, "out": PAIR},
    "InplaceCopy": {"out": MATRIX, "x": PAIR},
    "LayerNorm": {
        "x": MATRIX,
        "inner": [2],
        "scale": PAIR,
        "shift": PAIR,
        "epsilon": 1,
        "out": MATRIX,
        "mean": zeros(2, 1),
        "rstd": zeros(2, 1),
    },
    "LeakyRelu": {"x": PAIR, "slope": 0.5, "out": PAIR},
    "Matmul": {"a": MATRIX, "b": MATRIX, "out": MATRIX, "math": 0},
    "MaxPool": POOL | {"auto_pad": 0, "pads": [], "dilations": [], "ceil": 0, "out": POOLED},
    "Mean": {"x": MATRIX, "axes": [0], "keep": False, "dtype": "float32", "out": PAIR},
    "Muls": {"x": PAIR, "factor": 0.5, "out": PAIR},
    "Permute": {"x": MATRIX, "axes": [1, 0], "out": MATRIX},
    "PowTensorScalar": {"x": INTEGERS, "exponent": 2, "out": INTEGERS},
    "Sigmoid": {"x": PAIR, "out": PAIR},
}

REFUSED = [
    ("Abs", {"out": zeros(4)}, "out has shape [4], not [2, 2]"),
    ("Abs", {"out": INTEGERS}, "out cannot have type int32"),
    ("Abs", {"x": zeros(*[1] * 9)}, "rank 9, not 0 to 8"),
    ("Abs", {"x": lambda device: device.empty((2, 2), label=NCHW)}, "does not suit its shape"),
    ("Abs", {"x": IMAGE, "out": unlabelled(1, 2, 4, 4)}, "the format of the input"),
    ("Add", {"b": zeros(3, dtype="int32")}, "do not broadcast"),
    ("Add", {"alpha": 1.0}, "alpha has type float, which does not convert to int32"),
    ("Add", {"a": zeros(*[2, 1] * 3, dtype="float64"), "b": zeros(*[1, 2] * 3)}, "5 merged axes"),
    ("Addmm", {"c": zeros()}, "rank 0, not 1 to 2"),
    ("Addmm", {"a": INTEGERS}, "cannot have type int32"),
    ("Amax", {"x": zeros(0, 2)}, "a reduced axis is empty"),
    ("ArgMax", {"x": INTEGERS}, "cannot have type int32"),
    ("ArgMax", {"axis": 2}, "no axis 2 at rank 2"),
    ("AvgPool2d", {"x": unlabelled(1, 2, 4, 4)}, "not ND"),
    ("AvgPool2d", {"pads": [2]}, "pads exceed the kernel"),
    ("AvgPool2d", {"pads": [0, 0, 1, 1]}, "needs 1 or 2 values"),
    ("AvgPool2d", {"math": 1}, "no HF32 form"),
    ("BatchNorm", {"x": unlabelled(1, 2, 4, 4)}, "not ND"),
    ("BatchNorm", {"training": True}, "training is not emulated"),
    ("BatchNorm", {"saved_mean": None}, "saveMean is null"),
    ("Cast", {"to": "int64"}, "dtype must be the type of out"),
    ("Cat", {"parts": [zeros(), zeros()]}, "rank 0, not 1 to 8"),
    ("Cat", {"parts": [PAIR, zeros(2, dtype="float16")]}, "differ in type"),
    ("Cat", {"parts": [MATRIX, zeros(2, 3)]}, "differ in shape"),
    ("Clamp", {"x": zeros()}, "rank 0, not 1 to 8"),
    ("Clamp", {"max": None}, "both bounds are null"),
    ("ConstantPadNd", {"pads": [2**31, 0]}, "past 32 bits"),
    ("ConstantPadNd", {"pads": [2]}, "must be pairs"),
    ("ConstantPadNd", {"pads": [-3, 5]}, "crop more than there is"),
    ("ConstantPadNd", {"x": zeros(2, dtype="bool")}, "cannot have type bool"),
    ("Convolution", {"x": unlabelled(1, 2, 4, 4)}, "not ND"),
    ("Convolution", {"w": unlabelled(2, 2, 1, 1)}, "not ND"),
    ("Convolution", {"pads": [0, 1, 0, 1]}, "one value for each spatial axis"),
    ("Convolution", {"pads": [256, 0]}, "a pad is over 255"),
    ("Convolution", {"strides": [0, 1]}, "must be positive"),
    ("Convolution", {"groups": 2}, "do not agree with groups"),
    ("Convolution", {"w": zeros(2, 2, 5, 1)}, "larger than the padded input"),
    ("Convolution", {"transposed": True, "output_pads": [1, 0]}, "below the stride"),
    ("Convolution", {"transposed": True, "w": zeros(2, 2, 3, 1), "dilations": [128, 1]}, "- pad"),
    ("Convolution", {"output_pads": None}, "outputPadding is null"),
    ("Div", {"out": INTEGERS}, "out has type int32, but the result is float"),
    ("Flip", {"axes": []}, "the axes must be listed"),
    ("Flip", {"axes": [1, -1]}, "an axis is repeated"),
    ("Flip", {"x": zeros()}, "rank 0, not 1 to 8"),
    ("Flip", {"out": lambda device: device.empty((2, 2), strides=(1, 2))}, "must be contiguous"),
    ("GatherV2", {"index": zeros(dtype="int64")}, "rank 0, not 1 to 8"),
    ("GeluV2", {"approximate": 2}, "must be 0 or 1"),
    ("InplaceCopy", {"x": zeros(2, 2, 2)}, "does not broadcast to selfRef"),
    ("InplaceCopy", {"x": zeros()}, "rank 0, not 1 to 8"),
    ("LayerNorm", {"scale": zeros(1, 2)}, "weight has shape [1, 2], not [2]"),
    ("LayerNorm", {"inner": [4]}, "not the end of the input's shape"),
    ("LayerNorm", {"rstd": None}, "rstdOut is null"),
    ("LeakyRelu", {"slope": np.float16(0.5)}, "must have type float"),
    ("Matmul", {"a": zeros(1, 1, 1, 1, 1, 2, 2)}, "rank 7, not 1 to 6"),
    ("Matmul", {"a": INTEGERS}, "cannot have type int32"),
    ("Matmul", {"a": zeros(2, 2, dtype="float64")}, "cannot have type double"),
    ("Matmul", {"b": zeros(3, 2)}, "cannot be multiplied"),
    ("MaxPool", {"auto_pad": 1}, "autoPad must be 0"),
    ("MaxPool", {"dilations": [2, 2]}, "dilations must be"),
    ("MaxPool", {"pads": [2, 0, 1, 0]}, "pads exceed the kernel"),
    ("Mean", {"axes": [0, -2]}, "an axis is repeated"),
    ("Mean", {"axes": []}, "the axes must be listed"),
    ("Muls", {"x": zeros(2, dtype="float64")}, "cannot have type"),
    ("Permute", {"axes": [0, 0]}, "an axis is repeated"),
    ("Permute", {"axes": [0]}, "each axis once"),
    ("PowTensorScalar", {"exponent": -1}, "no negative exponent"),
    ("Sigmoid", {"x": zeros(0)}, "cannot be empty"),
]

REFUSED_ON_310P = [
    ("AvgPool2d", {"math": 0}, "cannot keep float"),
    ("Convolution", {"x": zeros(1, 2, 1, 4097)}, "cannot be over 4096"),
    ("Convolution", {"x": lambda device: device.view(None, IMAGE.shape, "bfloat16")}, "bfloat16"),
]


def check_refusal(device, operator, change, words):
    device.run(operator, *ACCEPTED[operator].values())
    arguments = (ACCEPTED[operator] | change).values()
    made = [argument(device) if callable(argument) else argument for argument in arguments]
    with violation(device, NULL_ARGUMENT if words.endswith("null") else INVALID_ARGUMENT, words):
        device.prepare(operator, *made)


@pytest.mark.parametrize(("operator", "change", "words"), REFUSED)
def test_a_breach_is_caught(device, operator, change, words):
    check_refusal(device, operator, change, words)


@pytest.mark.usefixtures("on_310p")
@pytest.mark.parametrize(("operator", "change", "words"), REFUSED_ON_310P)
def test_a_breach_of_what_310p_allows_is_caught(device, operator, change, words):
    check_refusal(device, operator, change, words)
