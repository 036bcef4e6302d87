"""Winograd's method mixes a tile's pixels, yet each output must depend on its own window alone."""

import numpy as np
import pytest
from support.models import floats
from xnnpack.own_terms import check_clamped_sums, check_sums, window_sums

from epforge.conformance.arithmetic.sums import WINOGRAD_TOLERANCE
from epforge.models.builder import GraphBuilder

pytestmark = pytest.mark.native

WINDOW = {"pads": [1, 1, 1, 1]}
#: Inputs, outputs, height and width. The first has tiles of 4 x 4 outputs, and the second of 2 x 2.
large_and_small_tiles = pytest.mark.parametrize(
    "sizes", [(35, 21, 14, 15), (16, 32, 7, 6)], ids=["4x4", "2x2"]
)


def changed(array, where, *, value=None, factor=None):
    array = array.copy()
    array[where] = value if factor is None else array[where] * np.float32(factor)
    return array


def images(x):
    block, dots = np.s_[..., 2:6, 1:5], np.s_[0, 0, 1::5, 2::7]
    yield "ordinary", x
    for size in (1e2, 1e3, 1e4, 1e6, 1e9, 1e30, 3e38, np.inf, -np.inf, np.nan):
        yield f"outliers of {size}", changed(x, dots, value=size)
    for size in (1e3, 1e6):
        yield f"a pixel of {size}", changed(x, np.s_[..., 4, 3], value=size)
    for factor in (0, 1e-30, 1e-4, 1e-2, 1e3):
        yield f"a block times {factor}", changed(x, block, factor=factor)
    yield "a block of zeros in half the channels", changed(x, np.s_[:, :8, 2:6, 1:5], value=0)
    yield "stripes", changed(x, np.s_[..., ::4], factor=1e5)
    yield "a loud and sparse channel", changed(x * (x > 1), np.s_[:, 3], factor=1e6)
    yield "scattered", x * (x > 2.7)
    yield "huge", x * np.float32(3e37)
    yield "subnormal", x * np.float32(1e-42)


def filters(w):
    """A few odd filters among full ones leave the layer to Winograd's method."""
    yield "ordinary", w
    yield "equal", np.ones_like(w) / 512
    yield "huge", w * np.float32(1e30)
    yield "subnormal", w * np.float32(1e-40)
    yield "scaled channels", w * np.logspace(-8, 0, w.shape[1], dtype=np.float32)[:, None, None]
    odd = changed(w, np.s_[:2], value=0)
    odd[0, 0, 1, 1] = odd[1, 3, 0, 2] = 1
    odd[2, 8:] = 0
    odd[3] = 0
    odd[4, :, 0, 0] *= 1e-9
    # Equal values in the first and the last channel cancel.
    odd[5, -1] = -odd[5, 0]
    odd[6, :-1] *= 1e-6
    odd[6, 0] = -odd[6, -1]
    for first in range(0, 7, 2):
        yield f"odd from {first}", changed(w, np.s_[:2], value=odd[first : first + 2])
    for value in (1e20, np.inf, np.nan):
        yield f"a tap of {value}", changed(w, np.s_[2, 1, 0, 1], value=value)


def convolution(shape, w, bias, *, fused=False):
    g = GraphBuilder("convolution", opset=17)
    y = g.op("Conv", g.input("x", list(shape)), *map(g.initializer, (w, bias)), **WINDOW)
    if fused:
        y = g.op("Add", y, g.input("residual", [1, len(w), *shape[2:]]))
        y = g.op("Clip", y, g.floats(-1), g.floats(6))
    g.output(y)
    return g.model()


def operands(sizes):
    inputs, outputs, *image = sizes
    return floats(1, inputs, *image), floats(outputs, inputs, 3, 3) / 64, floats(outputs)


@large_and_small_tiles
def test_each_output_is_judged_by_its_own_terms(xnnpack, sizes):
    ordinary, weights, bias = operands(sizes)
    bias[::2] = 0
    for kind, w in filters(weights):
        model = convolution(ordinary.shape, w, bias)
        session, direct = (xnnpack.open(model, options={"winograd": on}) for on in "10")
        # Only the rounding shows which way a result was computed.
        results = [each.run({"x": ordinary})[0] for each in (session, direct)]
        assert kind == "subnormal" or not np.array_equal(*results, equal_nan=True), kind
        for name, x in images(ordinary):
            [y] = session.run({"x": x})
            exact, terms = window_sums("Conv", WINDOW, x, w, bias)
            check_sums(y, exact, terms, f"{kind} filters, {name}")


@pytest.mark.parametrize("channels", [16, 64, 256])
def test_channels_that_are_alike_or_opposed_keep_the_bound(xnnpack, channels):
    """Their partial sums are far larger than any one channel, and their roundings add up."""
    random = np.random.default_rng(channels)
    signs = np.where(np.arange(channels) < channels // 2, 1, -1)[:, None, None]
    near_one = 1 + floats(16, channels, 3, 3) / 30
    kinds = {
        "equal": np.ones_like(near_one) * floats(16, 1, 3, 3),
        "opposed": near_one * signs,
        "opposed, with a small tap": changed(near_one * signs, np.s_[..., 1, 1], factor=1 / 6),
    }
    shape = (1, channels, 14, 14)
    for kind, weights in kinds.items():
        w, bias = np.float32(weights), np.zeros(16, np.float32)
        session = xnnpack.open(convolution(shape, w, bias))
        for decades in np.linspace(0.3, 1.5, 8):
            loudness = 10 ** random.normal(0, decades, shape[2:])
            x = np.float32(loudness * (1 + floats(*shape) / 30 * (kind != "equal")))
            [y] = session.run({"x": x})
            check_sums(y, *window_sums("Conv", WINDOW, x, w, bias), kind, WINOGRAD_TOLERANCE)


@large_and_small_tiles
def test_a_window_of_zeros_gives_exactly_the_bias(xnnpack, sizes):
    x, w, bias = operands(sizes)
    x[..., 1:6, 2:] = 0
    [y] = xnnpack.open(convolution(x.shape, w, bias)).run({"x": x})
    assert (y[0, :, 2:5, 3:] == bias[:, None, None]).all()


@large_and_small_tiles
def test_an_infinite_bias_does_not_excuse_an_overflow_in_the_transforms(xnnpack, sizes):
    x, w, bias = operands(sizes)
    x[0, 0] = np.sign(x[0, 0]) * np.float32(3e38)
    bias[:] = -np.inf
    [y] = xnnpack.open(convolution(x.shape, w, bias)).run({"x": x})
    assert (y == -np.inf).all()


@large_and_small_tiles
def test_outputs_that_are_summed_directly_get_their_residual_and_bounds(xnnpack, sizes):
    ordinary, w, bias = operands(sizes)
    session = xnnpack.open(convolution(ordinary.shape, w, bias, fused=True))
    residual = changed(floats(1, len(w), *sizes[2:]), np.s_[0, 1, 2, 3], value=np.nan)
    for name, x in images(ordinary):
        [y] = session.run({"x": x, "residual": residual})
        exact, terms = window_sums("Conv", WINDOW, x, w, bias)
        check_clamped_sums(y, exact + residual, terms + abs(residual), -1, 6, name)


def test_a_shift_moves_every_value_unchanged(xnnpack):
    x = changed(floats(1, 16, 12, 12), np.s_[..., ::3, ::5], factor=1e12)
    w = np.zeros((16, 16, 3, 3), np.float32)
    w[..., 1, 2] = np.eye(16)
    [y] = xnnpack.open(convolution(x.shape, w, np.zeros(16, np.float32))).run({"x": x})
    np.testing.assert_array_equal(y[..., :-1], x[..., 1:])
