"""A small model with each form in which a provider holds weights."""

from pathlib import Path

import numpy as np
from sessions.support import with_weights
from support.models import floats

from epforge.smoke.plugin import open_on_cpu

TEXT = """(float[1, 16, 6, 6] image, float[rows, 32] x)
    => (wide, faint, spread, mixed, exact, loose, skewed, blocks, looked_up) {
    wide = Conv<pads = [1, 1, 1, 1]>(image, filters, bias)
    depthwise = Conv<group = 16, strides = [2, 2]>(image, taps)
    faint = ConvTranspose<strides = [2, 2]>(depthwise, few)
    spread = ConvTranspose(depthwise, infinite)

    product = MatMul(x, matrix)
    sum = Add(product, bias)
    bent = Tanh(sum)
    turned = Gemm<transB = 1>(bent, matrix)
    mixed = Softmax(turned)

    pixels = QuantizeLinear(image, scale, zero)
    real_pixels = DequantizeLinear(pixels, scale, zero)
    real_taps = DequantizeLinear(byte_taps, fine, zero)
    smooth = Conv<group = 16>(real_pixels, real_taps)
    levels = QuantizeLinear(smooth, scale, zero)
    real_levels = DequantizeLinear(levels, scale, zero)
    real_points = DequantizeLinear(byte_points, fine, zero)
    joined = Conv(real_levels, real_points)
    steps = QuantizeLinear(joined, scale, zero)
    exact = DequantizeLinear(steps, scale, zero)

    bytes, x_scale, x_zero = DynamicQuantizeLinear(x)
    both = Mul(x_scale, fine)
    sums = MatMulInteger(bytes, byte_matrix, x_zero, zero)
    real_sums = Cast<to = 1>(sums)
    loose = Mul(real_sums, both)
    other_sums = MatMulInteger(bytes, byte_matrix, x_zero, three)
    other_real_sums = Cast<to = 1>(other_sums)
    skewed = Mul(other_real_sums, both)

    blocks = com.microsoft.MatMulNBits<K = 32, N = 16, bits = 4, block_size = 16>(
        x, nibbles, block_scales)

    shape = Shape(x)
    looked_up = Gather(table, shape)
}"""


def sampler():
    random = np.random.default_rng(0)

    def small(*shape):
        return random.integers(-40, 40, shape, np.int8)

    infinite = floats(16, 1, 2, 2)
    infinite[0, 0, 0, 0] = np.inf
    byte_matrix = small(32, 48)
    byte_matrix[:2, 0] = 100, 30  # An outlier, but too small for ORT's kernel to saturate.
    model = with_weights(
        TEXT,
        filters=floats(16, 16, 3, 3) / 12,
        bias=floats(16),
        taps=floats(16, 1, 3, 3) / 3,
        few=floats(16, 2, 2, 2) / 4,
        infinite=infinite,
        matrix=floats(32, 16) / 6,
        scale=np.float32(1 / 16),
        fine=np.float32(1 / 128),
        zero=np.int8(0),
        three=np.int8(3),
        byte_taps=small(16, 1, 3, 3),
        byte_points=small(8, 16, 1, 1),
        byte_matrix=byte_matrix,
        nibbles=random.integers(0, 256, (16, 2, 8), np.uint8),
        block_scales=floats(16, 2) / 16,
        table=floats(40, 26),
    )
    model.opset_import.add(domain="com.microsoft", version=1)
    return model


def sampler_feeds(rows=3):
    return {"image": floats(1, 16, 6, 6), "x": floats(rows, 32)}


def check_sample(plugin, name):
    folder = Path(__file__).with_name("samples")
    session = plugin.open(folder / name, allow_cpu=True)
    assert set(session.placement.provider_nodes) == {"EPContext"}
    check_results(session, folder / "original.onnx")


def check_results(session, original=None):
    reference = open_on_cpu(original or sampler())
    for rows in (1, 3, 9):
        feeds = sampler_feeds(rows)
        for actual, expected in zip(session.run(feeds), reference.run(feeds), strict=True):
            # A quantised result may be one step off.
            step = 1 / 16 if expected.shape[1:] == (8, 4, 4) else 0
            np.testing.assert_allclose(actual, expected, rtol=1e-4, atol=1e-4 + step)
