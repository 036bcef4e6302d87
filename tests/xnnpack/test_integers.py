"""Products of bytes are exact, by this processor's kernels. AVX2 has three methods for them."""

import itertools

import numpy as np
import onnx
import pytest

from epforge.conformance.window_reference import WINDOW_OPERATORS
from epforge.models.builder import GraphBuilder
from epforge.verify.compare import check_close

pytestmark = pytest.mark.native

#: Past 8172 with AVX2 and 10812 with VNNI, rows go one by one. Past 32768, sums are in float32.
DEPTHS = (1, 3, 17, 64, 1001, 8172, 8173, 8191, 8192, 8193, 10812, 10813, 32768)
#: A tile has up to four panels of 16 columns, and the last tile and panel may be cut short.
MOST_COLUMNS = 144
#: The values to draw from. No pair of narrow weights can saturate an int16.
#: One weight of -128 would take the whole layer to float32, past the kernels under test.
WEIGHTS = {"narrow": range(-64, 65), "wide": range(-127, 128), "extreme": (-127, 127)}
#: As uint8. Behind a Relu, few inputs have their top bit set.
INPUTS = {"sparse": [*range(40), 200], "any": range(256), "high": (254, 255)}
each_method = pytest.mark.parametrize(("weights", "inputs"), [*itertools.product(WEIGHTS, INPUTS)])


def quantized_layer(operator, shape, w, bias, zero, dtype, step, **attributes):
    """Inputs and weights have a scale of 1. `zero` is the inputs' zero point, as uint8."""
    g = GraphBuilder("layer", opset=13)
    shift = np.iinfo(dtype).min

    def stored(value, kind):
        return g.initializer(np.array(value, kind))

    one, ones = stored(1, np.float32), stored(np.ones(len(w)), np.float32)
    y = g.op(
        operator,
        g.op("DequantizeLinear", g.input("x", shape, dtype), one, stored(zero + shift, dtype)),
        g.op("DequantizeLinear", stored(w, np.int8), ones, axis=0),
        g.op("DequantizeLinear", stored(bias, np.int32), ones, axis=0),
        **attributes,
    )
    y = g.op("QuantizeLinear", y, stored(step, np.float32), stored(128 + shift, dtype))
    g.output(y, dtype=dtype)
    return g.model()


def check_layer(session, x, sums, dtype, step):
    shift = np.iinfo(dtype).min
    expected = np.clip(np.rint(sums / step) + 128, 0, 255) + shift
    [y] = session.run({"x": (x + shift).astype(dtype)})
    check_close(y, expected.astype(dtype), 0, steps=1)


@each_method
@pytest.mark.parametrize("zero", [0, 131])
def test_deep_sums_lose_nothing(xnnpack, weights, inputs, zero):
    """The bias cancels all but a few products, so that eight bits show an error in any other."""
    random = np.random.default_rng(zero)
    for depth, dtype in zip(DEPTHS, itertools.cycle([np.int8, np.uint8])):
        w = random.choice(WEIGHTS[weights], (random.integers(1, MOST_COLUMNS), depth))
        common = random.choice(INPUTS[inputs], depth)
        x = np.tile(common, (random.integers(1, 12), 1))
        x[np.arange(len(x)), random.integers(0, depth, len(x))] ^= 1
        bias = -w @ (common - zero)
        model = quantized_layer("Gemm", ["rows", depth], w, bias, zero, dtype, 2, transB=1)
        check_layer(xnnpack.open(model), x, (x - zero) @ w.T + bias, dtype, 2)


@pytest.mark.parametrize("inputs", INPUTS)
def test_weights_of_minus_128_which_the_kernels_would_wrap(xnnpack, inputs):
    """Their sums are made in float32, which is exact below 2**24."""
    random = np.random.default_rng(2)
    for depth, zero in itertools.product((1, 3, 17, 64, 256), (0, 131)):
        w = random.choice((-128, -127, 127), (19, depth))
        w[0] = -128
        x = np.tile(random.choice(INPUTS[inputs], depth), (5, 1))
        bias = -w @ (x[0] - zero)
        x[np.arange(5), random.integers(0, depth, 5)] ^= 1
        model = quantized_layer("Gemm", x.shape, w, bias, zero, np.int8, 2, transB=1)
        check_layer(xnnpack.open(model), x, (x - zero) @ w.T + bias, np.int8, 2)


@each_method
@pytest.mark.parametrize("winograd", ["0", "1"])
def test_convolutions_with_odd_channels_and_padding(xnnpack, weights, inputs, winograd):
    random = np.random.default_rng(0)
    forms = itertools.product([1, 3, 18, 35], [(1, 1), (3, 1), (3, 2), (2, 1)], [0, 131])
    for channels, (kernel, stride), zero in forms:
        groups, dtype = int(random.choice([1, 1, 2])), [np.int8, np.uint8][random.integers(2)]
        filters = groups * random.choice([1, 16, 21, 40, 64, 83])
        w = random.choice(WEIGHTS[weights], (filters, channels, kernel, kernel))
        x = random.choice(INPUTS[inputs], (2, groups * channels, 13, 11))
        pads = random.integers(0, kernel, 4).tolist()
        window = {"group": groups, "strides": [stride] * 2, "pads": pads}
        bias = random.integers(-1000, 1000, filters)
        sums = WINDOW_OPERATORS["Conv"](window, *(np.float64(a) for a in (x - zero, w, bias)))
        step = np.float32(max(1, abs(sums).max() / 150))
        model = quantized_layer("Conv", x.shape, w, bias, zero, dtype, step, **window)
        check_layer(xnnpack.open(model, options={"winograd": winograd}), x, sums, dtype, step)


@each_method
def test_dynamic_products_of_inputs_that_need_no_rounding(xnnpack, weights, inputs):
    random = np.random.default_rng(1)
    for depth, zero in zip(DEPTHS[1:], itertools.cycle([0, 131, 255])):
        w = random.choice(WEIGHTS[weights], (depth, random.integers(1, MOST_COLUMNS)))
        x = random.choice(INPUTS[inputs], (random.integers(1, 12), depth))
        x[:, :2] = 0, 255  # The range then gives a scale of 1.
        x -= zero

        g = GraphBuilder("dynamic", opset=13)
        bytes_, scale, point = g.multi_op("DynamicQuantizeLinear", 3, g.input("x", ["rows", depth]))
        sums = g.op("MatMulInteger", bytes_, g.initializer(w.astype(np.int8)), point)
        sums = g.op("Cast", sums, to=onnx.TensorProto.FLOAT)
        g.output(g.op("Mul", sums, g.op("Mul", scale, g.initializer(np.array(0.5, np.float32)))))
        [y] = xnnpack.open(g.model()).run({"x": x.astype(np.float32)})
        np.testing.assert_allclose(y, x @ w / 2, rtol=2e-6)
