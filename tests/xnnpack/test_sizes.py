"""Nodes that have more axes or longer sums than XNNPACK's own take."""

import numpy as np
import pytest
from support.models import floats
from xnnpack.own_terms import check_sums

from epforge.models.builder import GraphBuilder

pytestmark = pytest.mark.native

#: No two neighbouring axes of these can be joined, when one is broadcast to the other.
ODD, EVEN = [2, 1] * 4, [1, 2] * 4


def run(plugin, build, **feeds):
    """The ranks are unknown until the run."""
    g = GraphBuilder("sizes", opset=13)
    inputs = [g.input(name, None, x.dtype) for name, x in feeds.items()]
    g.output(build(g, *inputs), dtype=next(iter(feeds.values())).dtype)
    return plugin.open(g.model()).run(feeds)[0]


def test_a_product_that_broadcasts_along_many_axes(xnnpack):
    a, b = floats(*ODD, 7, 5), floats(*EVEN, 5, 19)
    y = run(xnnpack, lambda g, *operands: g.op("MatMul", *operands), a=a, b=b)
    check_sums(y, a.astype(np.float64) @ b, abs(a) @ abs(b))


@pytest.mark.parametrize(
    ("operator", "formula"), {"Add": np.add, "Sub": np.subtract, "Mul": np.multiply}.items()
)
def test_quantised_operands_that_broadcast_along_many_axes(xnnpack, operator, formula):
    def build(g, a, b):
        def form(scale, zero_point):
            return g.floats(scale), g.initializer(np.array(zero_point, np.uint8))

        left = g.op("DequantizeLinear", a, *form(1 / 16, 120))
        right = g.op("DequantizeLinear", b, *form(1 / 32, 131))
        return g.op("QuantizeLinear", g.op("Relu", g.op(operator, left, right)), *form(1 / 8, 40))

    random = np.random.default_rng(0)
    a, b = (random.integers(0, 256, shape, np.uint8) for shape in (ODD, EVEN))
    exact = np.maximum(formula((a - 120.0) / 16, (b - 131.0) / 32), 0)
    expected = np.clip(np.round(exact * 8) + 40, 0, 255)
    np.testing.assert_array_equal(run(xnnpack, build, a=a, b=b), expected)


@pytest.mark.parametrize(
    ("shape", "axes"),
    [([2] * 8, (0, 2, 4, 6)), ([2] * 8, (1, 3, 5, 7)), ([300_000, 3], (0,)), ([2, 900_000], (1,))],
)
def test_means(xnnpack, shape, axes):
    # Nearly equal terms round in one direction.
    x = floats(*shape) / 1e4 + np.float32(0.1)
    y = run(xnnpack, lambda g, x: g.op("ReduceMean", x, axes=axes, keepdims=0), x=x)
    exact = x.mean(axes, np.float64)
    check_sums(y, exact, exact)


@pytest.mark.parametrize("operator", ["AveragePool", "MaxPool"])
def test_a_pool_far_larger_than_its_image_visits_only_the_image(xnnpack, operator):
    side = 1 << 20
    window = {"kernel_shape": [side] * 2, "strides": [side] * 2, "pads": [side // 2] * 4}
    x = floats(1, 5, 3, 4)
    y = run(xnnpack, lambda g, x: g.op(operator, x, **window), x=x)
    reduce = np.max if operator == "MaxPool" else np.mean
    np.testing.assert_allclose(y, reduce(x, (2, 3), keepdims=True), atol=1e-6)
