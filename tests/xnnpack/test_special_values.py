"""NaN and infinities reach the outputs that read them, unchanged, and no others."""

import itertools
import math

import numpy as np
import onnx
import pytest
from support.models import floats
from xnnpack.own_terms import FLOAT, check_clamped_sums, check_sums, window_sums

from epforge.models.builder import GraphBuilder

pytestmark = pytest.mark.native

SPECIAL = [np.nan, np.inf, -np.inf]
#: Below, at and between the widths of the vectors.
CHANNELS = [1, 3, 4, 9, 16, 37, 85]
BOUNDS = {None: (-np.inf, np.inf), "Relu": (0, np.inf), "Clip": (-1, 2)}


def spiked(array):
    """With each special value at a few places."""
    array = array.copy()
    places = np.random.default_rng(array.size).permutation(array.size)
    count = min(array.size // 4, 3 + array.size // 200)
    array.flat[places[:count]] = np.resize(SPECIAL, count)
    return array


def run_node(plugin, operator, feeds, constants=(), *, then=None, opset=20, **attributes):
    g = GraphBuilder("node", opset=opset)
    inputs = [g.input(f"x{i}", list(x.shape)) for i, x in enumerate(feeds)]
    y = g.op(operator, *inputs, *map(g.initializer, constants), **attributes)
    if then:
        y = g.op(then, y, *(map(g.floats, BOUNDS[then]) if then == "Clip" else ()))
    g.output(y)
    session = plugin.open(g.model(), optimize=False)
    return session.run({f"x{i}": x for i, x in enumerate(feeds)})[0]


def products(x, w):
    with np.errstate(invalid="ignore"):
        terms = x[..., None].astype(np.float64) * w[..., None, :, :]
        return terms.sum(-2), abs(terms).sum(-2)


@pytest.mark.parametrize("then", BOUNDS)
def test_products(xnnpack, then):
    for columns, rows in itertools.product([1, 2, *CHANNELS[1:]], [1, 13]):
        x, w = spiked(floats(rows, 7)), floats(7, columns)
        w[:, 0] = 0
        for a, b in ((x, w), (floats(rows, 7), spiked(w))):
            for feeds, constants in (([a], [b]), ([a, b], [])):
                y = run_node(xnnpack, "MatMul", feeds, constants, then=then)
                check_clamped_sums(y, *products(a, b), *BOUNDS[then], f"{a.shape} by {b.shape}")


@pytest.mark.parametrize("operator", ["Conv", "ConvTranspose"])
@pytest.mark.parametrize(
    ("groups", "inputs", "outputs"),
    [(1, 3, 40), (1, 5, 2), (2, 3, 9), (3, 1, 2), *((count, 1, 1) for count in CHANNELS)],
)
def test_convolutions(xnnpack, operator, groups, inputs, outputs):
    kernels = [(1, 1), (1, 2), (2, 2), (2, 3), (3, 3), (1, 11), (5, 5), (6, 5)]
    for kernel, then, stride in zip(kernels, itertools.cycle(BOUNDS), itertools.cycle([1, 2])):
        pads = [(extent - 1) // 2 for extent in kernel]
        window = {"group": groups, "strides": [stride] * 2, "pads": pads * 2}
        shape = (groups * outputs, inputs) if operator == "Conv" else (groups * inputs, outputs)
        x, w = floats(1, groups * inputs, 7, 13), floats(*shape, *kernel)
        bias = floats(groups * outputs)
        for operands in ((spiked(x), w, bias), (x, spiked(w), spiked(bias))):
            sums = window_sums(operator, window, *operands)
            for given in (1, 3):
                y = run_node(
                    xnnpack, operator, operands[:given], operands[given:], then=then, **window
                )
                check_clamped_sums(y, *sums, *BOUNDS[then], f"{kernel}, {given} inputs")


@pytest.mark.parametrize("channels", CHANNELS)
@pytest.mark.parametrize("operator", ["AveragePool", "MaxPool"])
def test_pools(xnnpack, operator, channels):
    x = spiked(floats(2, channels, 18, 19))
    for window in (
        {"kernel_shape": [2, 2]},
        {"kernel_shape": [3, 3], "strides": [2, 2], "pads": [1, 1, 1, 1], "ceil_mode": 1},
        {"kernel_shape": [2, 5], "strides": [3, 1], "dilations": [2, 2], "pads": [0, 3, 1, 2]},
        {"kernel_shape": [17, 17]},
    ):
        y = run_node(xnnpack, operator, [x], **window)
        check_sums(y, *window_sums(operator, window, x), str(window))


@pytest.mark.parametrize("width", CHANNELS)
def test_reductions(xnnpack, width):
    x = spiked(floats(5, 6, width))
    wide = x.astype(np.float64)
    reductions = {
        "ReduceMax": np.max,
        "ReduceMin": np.min,
        "ReduceSum": np.sum,
        "ReduceMean": np.mean,
    }
    for (operator, reduce), axis in itertools.product(reductions.items(), [0, 2]):
        y = run_node(xnnpack, operator, [x], [np.array([axis])], keepdims=0)
        with np.errstate(invalid="ignore"):
            check_sums(y, reduce(wide, axis), abs(wide).sum(axis), f"{operator} along {axis}")


def logistic(x):
    return 1 / (1 + np.exp(-x))


ELEMENTWISE = [
    ("Abs", {}, abs),
    ("Ceil", {}, np.ceil),
    ("Elu", {"alpha": 0.5}, lambda x: np.where(x < 0, np.expm1(x) / 2, x)),
    ("Floor", {}, np.floor),
    ("Gelu", {}, lambda x: x * np.vectorize(math.erfc)(-x / 2**0.5) / 2),
    (
        "Gelu",
        {"approximate": "tanh"},
        lambda x: x * logistic((8 / np.pi) ** 0.5 * (x + 0.044715 * x**3)),
    ),
    ("HardSigmoid", {"alpha": 0.25}, lambda x: np.clip(x / 4 + 0.5, 0, 1)),
    ("HardSwish", {}, lambda x: x * np.clip(x / 6 + 0.5, 0, 1)),
    ("LeakyRelu", {"alpha": 0.25}, lambda x: np.where(x < 0, x / 4, x)),
    ("LeakyRelu", {"alpha": 0.0}, lambda x: np.where(x < 0, x * 0, x)),
    ("Neg", {}, np.negative),
    ("Relu", {}, lambda x: np.maximum(x, 0)),
    ("Round", {}, np.round),
    ("Sigmoid", {}, logistic),
    ("Softplus", {}, lambda x: np.logaddexp(x, 0)),
    ("Tanh", {}, np.tanh),
]


@pytest.mark.parametrize(("operator", "attributes", "formula"), ELEMENTWISE)
def test_elementwise_operators_over_the_whole_range(xnnpack, operator, attributes, formula):
    magnitudes = np.concatenate([np.logspace(-44, 38, 500), np.linspace(0, 100, 2001), [FLOAT.max]])
    x = np.concatenate([SPECIAL, magnitudes, -magnitudes, SPECIAL]).astype(np.float32)
    y = run_node(xnnpack, operator, [x], **attributes)
    with np.errstate(all="ignore"):
        expected = formula(x.astype(np.float64))
    # Near zero, and for the logistic function everywhere, the error is relative.
    relative = (abs(x) < 1) | (operator == "Sigmoid")
    np.testing.assert_allclose(y, expected, rtol=3e-6, atol=1e-6)
    np.testing.assert_allclose(y[relative], expected[relative], rtol=3e-6, atol=2 * FLOAT.tiny)


@pytest.mark.parametrize("then", BOUNDS)
@pytest.mark.parametrize(
    ("operator", "formula"),
    {
        "Add": np.add,
        "Sub": np.subtract,
        "Mul": np.multiply,
        "Div": np.divide,
        "Max": np.maximum,
        "Min": np.minimum,
    }.items(),
)
def test_every_pair_of_special_values(xnnpack, operator, formula, then):
    values = np.array([*SPECIAL, 0, 1.5, -3, FLOAT.max, 1e-42], np.float32)
    for a, b in (np.meshgrid(values, values), (values, values[:, None]), (values[:, None], values)):
        with np.errstate(all="ignore"):
            expected = np.clip(formula(a, b), *BOUNDS[then])
        np.testing.assert_array_equal(run_node(xnnpack, operator, [a, b], then=then), expected)


def softmax(x, axis):
    with np.errstate(invalid="ignore"):
        powers = np.exp(x - x.astype(np.float64).max(axis, keepdims=True))
    return powers / powers.sum(axis, keepdims=True)


def hard_rows(width):
    """Each special value at the start, in the middle and at the end, then rows of one value."""
    rows = floats(20, width)
    cases = itertools.product([*SPECIAL, 1e30, FLOAT.min], [0, width // 2, -1])
    for row, (value, place) in zip(rows, cases, strict=False):
        row[place] = value
    rows[-3:] = [[-np.inf], [FLOAT.min], [0]]
    return rows


@pytest.mark.parametrize("width", CHANNELS)
def test_softmax(xnnpack, width):
    rows = np.tile(hard_rows(width), (4, 1))
    for x, axis in ((rows, 1), (rows.T.copy(), 0)):
        y = run_node(xnnpack, "Softmax", [x], axis=axis)
        np.testing.assert_allclose(y, softmax(x, axis), rtol=3e-6)


@pytest.mark.parametrize("keys", CHANNELS)
def test_attention(xnnpack, keys):
    g = GraphBuilder("attention", opset=17)
    mask = hard_rows(keys)
    q, k, v = floats(1, 2, len(mask), 8), floats(1, 2, 8, keys), floats(1, 2, keys, 9)
    q[0, 1, 15, 0] = v[0, 0, 0, 4] = np.nan
    feeds = {"q": q, "k": k, "v": v, "mask": mask}
    names = {name: g.input(name, list(x.shape)) for name, x in feeds.items()}
    scores = g.op("Add", g.op("MatMul", names["q"], names["k"]), names["mask"])
    g.output(g.op("MatMul", g.op("Softmax", scores), names["v"]))
    [y] = xnnpack.open(g.model()).run(feeds)
    np.testing.assert_allclose(y, products(softmax(q @ k + mask, -1), v)[0], atol=1e-5)


@pytest.mark.parametrize("width", CHANNELS[1:])
def test_layer_normalization(xnnpack, width):
    far = [floats(4, width) + np.float32(mean) for mean in (10, 1e3, 1e6)]
    x = np.concatenate([hard_rows(width), *far, floats(4, width) * np.float32(1e25)])
    y = run_node(xnnpack, "LayerNormalization", [x], [np.ones(width, np.float32)])
    with np.errstate(invalid="ignore"):
        centered = x - x.astype(np.float64).mean(1, keepdims=True)
        expected = centered / np.sqrt((centered**2).mean(1, keepdims=True) + 1e-5)
    np.testing.assert_allclose(y, expected, atol=1e-5)


@pytest.mark.parametrize("depth", CHANNELS[1:])
@pytest.mark.parametrize("fused", [True, False])
@pytest.mark.parametrize("dtype", [np.int8, np.uint8])
def test_dynamically_quantised_products(xnnpack, depth, fused, dtype):
    w = np.random.default_rng(depth).integers(-127, 128, (depth, 21)).astype(dtype)
    g = GraphBuilder("dynamic", opset=13)
    bytes_, scale, point = g.multi_op("DynamicQuantizeLinear", 3, g.input("x", ["rows", depth]))
    sums = g.op("MatMulInteger", bytes_, g.initializer(w), point)
    sums = g.op("Cast", sums, to=onnx.TensorProto.FLOAT)
    g.output(g.op("Relu", g.op("Mul", sums, g.op("Mul", scale, g.floats(1 / 128)))))
    if not fused:
        g.output(sums)
    session = xnnpack.open(g.model())
    x = hard_rows(depth)
    finite = np.isfinite(x).all(1)
    for row in x[~finite]:
        # The tensor has one scale, which carries the NaN to every output.
        assert np.isnan(session.run({"x": np.vstack([x[finite], row])})[0]).all()
        assert np.isnan(session.run({"x": -row[None]})[0]).all()
