"""The rounding of a sum does not grow with its length, even if all its terms are alike."""

import numpy as np
import pytest
from xnnpack.own_terms import TOLERANCE, check_clamped_sums, window_sums

from epforge.models.builder import GraphBuilder

pytestmark = pytest.mark.native

LONG = 65_543


def run(plugin, operator, x, *others, constant=True, relu=False, **attributes):
    g = GraphBuilder("sum", opset=17)
    feeds = {f"x{i}": each for i, each in enumerate([x] if constant else [x, *others])}
    inputs = [g.input(name, list(each.shape)) for name, each in feeds.items()]
    y = g.op(operator, *inputs, *map(g.initializer, others if constant else ()), **attributes)
    g.output(g.op("Relu", y) if relu else y)
    return plugin.open(g.model(), optimize=False).run(feeds)[0]


@pytest.mark.parametrize("constant", [True, False])
@pytest.mark.parametrize(
    ("operator", "x_shape", "w_shape", "depth", "attributes"),
    [
        ("MatMul", (8, LONG), (LONG, 35), LONG, {}),
        ("MatMul", (1, 1_000_003), (1_000_003, 1), 1_000_003, {}),
        ("Gemm", (3, LONG), (2, LONG), LONG, {"transB": 1}),
        ("Conv", (1, 7001, 4, 4), (16, 7001, 3, 3), 63_009, {}),
        ("Conv", (1, 3, 20_006), (5, 3, 20_000), 60_000, {}),
        ("Conv", (1, 5, LONG + 4), (5, 1, LONG), LONG, {"group": 5}),
        ("ConvTranspose", (1, LONG, 3), (LONG, 9, 2), LONG, {"strides": [2]}),
    ],
)
def test_equal_terms(xnnpack, operator, x_shape, w_shape, depth, attributes, constant):
    x, w = np.full(x_shape, 0.1, np.float32), np.ones(w_shape, np.float32)
    y = run(xnnpack, operator, x, w, constant=constant, **attributes)
    np.testing.assert_allclose(y, 0.1 * depth, rtol=TOLERANCE / 2)


def test_equal_terms_beside_an_infinite_weight(xnnpack):
    x, w = np.full((1, LONG, 1), 0.1, np.float32), np.ones((LONG, 2, 1), np.float32)
    w[0, 0] = np.inf
    y = run(xnnpack, "ConvTranspose", x, w)
    np.testing.assert_allclose(y.ravel(), [np.inf, 0.1 * LONG], rtol=TOLERANCE / 2)


@pytest.mark.parametrize(
    ("channels", "kernel", "groups"),
    [
        (1025, 1, 1),
        (4608, 1, 1),
        (4609, 1, 2),
        (1536, 3, 1),
        (700, 7, 2),
        (5, 900, 1),
        (1, 513, 19),
    ],
)
def test_no_term_is_lost_between_the_parts(xnnpack, channels, kernel, groups):
    """Sums of small whole numbers are exact in any order."""
    random = np.random.default_rng(channels)
    for outputs, width in [(1, 1), (2, 7), (19, 5), (70, 8)][: 2 if channels == 1 else 4]:
        shapes = (1, groups * channels, width + kernel - 1), (groups * outputs, channels, kernel)
        x, w, bias = (np.float32(random.integers(-2, 3, s)) for s in (*shapes, groups * outputs))
        x[0, 0, 0], x[0, -1, -1] = np.inf, np.nan if width > 1 else 1
        window = {"group": groups, "pads": [kernel // 2, 0]}
        y = run(xnnpack, "Conv", x, w, bias, relu=True, **window)
        exact, terms = window_sums("Conv", window, x, w, bias)
        check_clamped_sums(y, exact, np.zeros_like(terms), 0, np.inf, f"{x.shape} by {w.shape}")
