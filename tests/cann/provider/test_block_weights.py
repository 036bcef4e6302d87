"""MatMulNBits: when its weights stay quantised, and that float32's range survives that."""

import numpy as np
import pytest
from cann.provider.support import counting, kernels
from support.models import floats

from epforge.models.builder import GraphBuilder

pytestmark = [pytest.mark.native, pytest.mark.emulated]

PRODUCT = "WeightQuantBatchMatmulV2"
BLOCK = 32


class Product:
    def __init__(self, scales, *, bits=4, level=2, zero_points=None):
        columns, blocks = scales.shape
        levels = np.random.default_rng(0).integers(2**bits, size=(columns, blocks, BLOCK))
        centre = 2 ** (bits - 1) if zero_points is None else zero_points[..., None].astype(float)
        self.weights = ((levels - centre) * scales[..., None].astype(float)).reshape(columns, -1).T
        stored = levels if bits == 8 else levels[..., ::2] | levels[..., 1::2] << 4
        constants = [
            stored.astype(np.uint8),
            scales,
            *([] if zero_points is None else [zero_points]),
        ]
        g = GraphBuilder("product", opset=21, dtype=scales.dtype.name)
        y = g.op(
            "com.microsoft:MatMulNBits",
            g.input("x", ["rows", blocks * BLOCK]),
            *map(g.initializer, constants),
            K=blocks * BLOCK,
            N=columns,
            bits=bits,
            block_size=BLOCK,
            accuracy_level=level,
        )
        g.output(y, ["rows", columns])
        self.model = g.model()

    def check(self, cann, emulator, x, tolerance):
        """Each result is judged by the sum of its terms' magnitudes. Returns the counters."""
        with counting(emulator) as counts:
            session = cann.open(self.model)
            [y] = session.run({"x": x})
        x = x.astype(float)
        assert (abs(y - x @ self.weights) <= tolerance * (abs(x) @ abs(self.weights))).all()
        return counts


def scales_of(columns, blocks, dtype="float32"):
    return (0.02 + 0.01 * np.tanh(floats(columns, blocks))).astype(dtype)


@pytest.mark.parametrize("bits", [4, 8])
@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_weights_stay_quantised_on_the_device(a2, emulator, dtype, bits):
    side = 1024
    product = Product(scales_of(side, side // BLOCK, dtype), bits=bits)
    counts = product.check(a2, emulator, floats(1, side).astype(dtype), 1e-3)
    assert kernels(counts)[PRODUCT] == 1
    assert counts["live.device_bytes"] < 1.25 * side * side * bits / 8


@pytest.mark.parametrize("columns", [7, 65535, 65536 + 65])
@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_odd_and_very_many_columns(a2, emulator, dtype, columns):
    product = Product(scales_of(columns, 2, dtype))
    counts = product.check(a2, emulator, floats(2, 2 * BLOCK).astype(dtype), 1e-3)
    assert PRODUCT in kernels(counts)


@pytest.mark.parametrize(
    ("size", "scale"), [(5e37, 1e-20), (1e-41, 1e20), (1e-10, 1e28), (1e10, 1e-22)]
)
def test_float32_keeps_its_range(a2, emulator, size, scale):
    scales = scales_of(6, 4) * np.float32([[scale], [scale / 1e3]] * 3)
    x = np.tanh(floats(3, 4 * BLOCK)) * np.float32([[size], [1], [0]])
    assert PRODUCT in kernels(Product(scales).check(a2, emulator, x, 1e-3))


def test_nan_and_infinity_stay_in_their_rows(a2):
    product, x = Product(scales_of(6, 2)), floats(3, 2 * BLOCK)
    x[0, 5], x[1, 9] = np.nan, np.inf
    [y] = a2.open(product.model).run({"x": x})
    with np.errstate(invalid="ignore"):
        np.testing.assert_allclose(y, x @ product.weights, atol=5e-3)


INEXACT = {
    "accuracy_level 0": (1, {"level": 0}),
    "accuracy_level 1": (1, {"level": 1}),
    "scales far apart": ([1e-12, 1], {}),
    "huge scales": (1e36, {}),
    "tiny scales": (1e-32, {}),
    "fractional zero points": (1, {"zero_points": np.full((6, 2), 7.3, np.float32)}),
}


@pytest.mark.parametrize("name", INEXACT)
def test_what_float16_would_change_is_computed_in_float32(a2, emulator, name):
    factors, arguments = INEXACT[name]
    product = Product(scales_of(6, 2) * np.float32(factors), **arguments)
    x = floats(2, 2 * BLOCK)
    x[0, BLOCK:] = 0
    assert PRODUCT not in kernels(product.check(a2, emulator, x, 1e-6))
