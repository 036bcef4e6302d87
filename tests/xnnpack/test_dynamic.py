"""A dynamically quantised product has ONNX's one scale and zero point, whatever its weights."""

import numpy as np
import onnx
import pytest
from support.models import floats
from xnnpack.own_terms import check_clamped_sums

from epforge.conformance.quantized import dynamically_rounded
from epforge.models.builder import GraphBuilder
from epforge.smoke.plugin import open_on_cpu

pytestmark = pytest.mark.native

#: The type, the lowest value and the zero point. Only the first three are multiplied as bytes.
WEIGHTS = {
    "symmetric": (np.int8, -127, 0),
    "centred": (np.uint8, 1, 128),
    "with a few large pairs": (np.int8, -127, 0),
    "with -128": (np.int8, -128, 0),
    "asymmetric": (np.uint8, 0, 117),
}


def inputs(depth):
    x = floats(13, depth)
    yield "ordinary", x
    yield "rows of different sizes", x * np.logspace(-3, 3, 13, dtype=np.float32)[:, None]
    yield "positive", abs(x) + 1
    yield "negative", -abs(x) - 1
    yield "zeros", x * 0
    yield "tiny", x * np.float32(1e-30)
    yield "huge", x * np.float32(1e37)
    # Multiplying by the scale's reciprocal would round some of these the other way.
    halves = np.resize(np.float32([0, 255, *np.arange(0.5, 255)]), x.shape)
    yield "ties", halves * np.float32(0.37)
    many = floats(1 + 50_000 // depth, depth)
    many[-1, -1] = 40
    yield "an outlier in another thread's part", many


def test_the_reference_rounds_as_ort_does():
    g = GraphBuilder("rounding", opset=13)
    parts = g.multi_op("DynamicQuantizeLinear", 3, g.input("x", ["rows", 67]))
    g.output(g.op("DequantizeLinear", *parts))
    session = open_on_cpu(g.model())
    for name, x in inputs(67):
        [y] = session.run({"x": x})
        np.testing.assert_array_equal(np.float32(dynamically_rounded(x)), y, name)


@pytest.mark.parametrize("weights", WEIGHTS)
@pytest.mark.parametrize(("depth", "columns"), [(3, 1), (67, 37), (200, 64), (33_000, 2)])
def test_products(xnnpack, weights, depth, columns):
    dtype, lowest, zero = WEIGHTS[weights]
    random = np.random.default_rng(depth)
    w = random.integers(lowest, np.iinfo(dtype).max + 1, (depth, columns))
    if weights == "with a few large pairs":
        w //= 2
        w[1:, 1:][:1] = 0
        w[1, 0] = w[-2:, -1] = lowest
    w[0] = lowest
    scales, bias = np.float32(random.uniform(1e-6, 2e-6, columns)), floats(columns) / 1000

    g = GraphBuilder("dynamic", opset=13)
    bytes_, scale, point = g.multi_op("DynamicQuantizeLinear", 3, g.input("x", ["rows", depth]))
    stored, stored_zero = (g.initializer(np.array(each, dtype)) for each in (w, zero))
    sums = g.op("MatMulInteger", bytes_, stored, point, stored_zero)
    sums = g.op("Cast", sums, to=onnx.TensorProto.FLOAT)
    y = g.op("Mul", sums, g.op("Mul", scale, g.initializer(scales)))
    g.output(g.op("Relu", g.op("Add", y, g.initializer(bias))))
    session = xnnpack.open(g.model(), options={"intra_op_num_threads": "2"})

    real = (w - zero) * np.float64(scales)
    for name, x in inputs(depth):
        [y] = session.run({"x": x})
        rounded = dynamically_rounded(x)
        exact, terms = rounded @ real + bias, abs(rounded) @ abs(real) + abs(bias)
        check_clamped_sums(y, exact, terms, 0, np.inf, name)
