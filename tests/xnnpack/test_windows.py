"""Windows that are large beside their image, whose pads overlap or leave little of the output."""

import itertools

import numpy as np
import pytest
from support.models import floats

from epforge.conformance.window_reference import WINDOW_OPERATORS
from epforge.models.builder import GraphBuilder

pytestmark = pytest.mark.native

#: Along one axis: the kernel, the stride, the pad before and the pad after.
GEOMETRIES = [
    (kernel, stride, *pads)
    for kernel, stride in [(3, 1), (3, 3), (4, 2), (5, 1), (5, 4), (9, 3)]
    for pads in itertools.product({0, kernel // 2, kernel - 1}, repeat=2)
]


@pytest.mark.parametrize("axis", [0, 1], ids=["height", "width"])
@pytest.mark.parametrize("operator", ["AveragePool", "MaxPool", "Conv", "ConvTranspose"])
def test_every_small_image(xnnpack, operator, axis):
    def along(value, other):
        return [other, value] if axis else [value, other]

    for kernel, stride, before, after in GEOMETRIES:
        window = {
            "kernel_shape": along(kernel, 2),
            "strides": along(stride, 1),
            "pads": along(before, 1) + along(after, 0),
        }
        weights = [] if "Pool" in operator else [floats(3, 3, *along(kernel, 2)), floats(3)]
        g = GraphBuilder("window", opset=17)
        image = g.input("x", [2, 3, "height", "width"])
        g.output(g.op("Relu", g.op(operator, image, *map(g.initializer, weights), **window)))
        session = xnnpack.open(g.model())
        spare = kernel - before - after
        smallest = 2 + -spare // stride if operator == "ConvTranspose" else spare
        for extent in range(max(smallest, 1), 10):
            x = floats(2, 3, *along(extent, 3)) + 1
            expected = np.maximum(WINDOW_OPERATORS[operator](window, x, *weights), 0)
            [y] = session.run({"x": x})
            np.testing.assert_allclose(y, expected, atol=1e-4, err_msg=f"{window} on {x.shape}")
