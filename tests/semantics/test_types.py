"""float16, bfloat16 and quantised bytes, against NumPy."""

import ml_dtypes
import numpy as np
import pytest
from onnx.numpy_helper import from_array
from support.models import floats, parse

pytestmark = pytest.mark.native

#: The number that Cast knows each by.
NARROW = {"float16": 10, "bfloat16": 16}


def opened(plugin, name, text, **constants):
    if name == "bfloat16" and plugin.chip.startswith(("Ascend310", "Ascend910A")):
        pytest.skip("this chip has no bfloat16")
    model = parse(text.replace("NARROW", str(NARROW.get(name))), opset=22)
    model.graph.initializer.extend(from_array(x, key) for key, x in constants.items())
    session = plugin.open(model, optimize=False)
    assert len(session.placement.partitions) == 1
    return session


def narrowed(x, name):
    with np.errstate(over="ignore"):
        return x.astype(ml_dtypes.bfloat16 if name == "bfloat16" else name)


@pytest.mark.parametrize("name", NARROW)
def test_a_cast_of_the_model_rounds_to_even(plugin, name):
    text = "(float[n] x) => (y) { a = Neg(x)  b = Cast<to = NARROW>(a)  y = Cast<to = 1>(b) }"
    # Every tie of both types, and the numbers beside each.
    bits = (np.arange(2**20, dtype=np.uint32) << 12)[:, None] + np.uint32([0, 1, 0xFFF])
    x = bits.view(np.float32).ravel()
    with np.errstate(invalid="ignore"):
        # Hardware may read float32's subnormal numbers as zero.
        x = x[~(abs(x) < 2.0**-126)]
        expected = narrowed(-x, name).astype(np.float32)
    np.testing.assert_array_equal(opened(plugin, name, text).run({"x": x})[0], expected)


@pytest.mark.parametrize("name", NARROW)
def test_a_guard_sees_the_overflow_of_a_narrow_float(plugin, name):
    text = "(float[n] x) => (y) { a = Cast<to = NARROW>(x)  b = Add(a, step)  y = IsInf(b) }"
    limits = ml_dtypes.finfo(narrowed(np.zeros(1), name).dtype)
    last_digit = float(limits.eps) * 2.0 ** (limits.maxexp - 1)
    x = np.float32([1, float(limits.max) - last_digit, limits.max, -np.inf, np.nan])
    session = opened(plugin, name, text, step=narrowed(np.array(0.75 * last_digit), name))
    assert session.run({"x": x})[0].tolist() == [False, False, True, True, False]


@pytest.mark.parametrize("name", NARROW)
def test_a_network_of_narrow_floats_runs_whole(plugin, name):
    # The table is large enough to be converted by way of a table of its own.
    weights = {"table": floats(700, 96), "w": floats(96, 8) / 10, "bias": floats(8)}
    weights = {key: narrowed(x, name) for key, x in weights.items()}
    text = """(int64[n] ids) => (y, best) {
        a = Abs(table)  rows = Gather(a, ids)  p = MatMul(rows, w)  s = Add(p, bias)  t = Tanh(s)
        turned = Transpose(t)  both = Concat<axis = 0>(turned, turned)  e = Softmax(both)
        y = Cast<to = 1>(e)  whole = Cast<to = 6>(s)  best = ReduceMax<keepdims = 0>(whole)
    }"""
    ids = np.arange(0, 700, 90)
    y, best = opened(plugin, name, text, **weights).run({"ids": ids})
    table, w, bias = (x.astype(float) for x in weights.values())
    sums = abs(table)[ids] @ w + bias
    powers = np.exp(np.tanh(np.vstack([sums.T] * 2)))
    digits = 3e-2 if name == "bfloat16" else 4e-3
    np.testing.assert_allclose(y, powers / powers.sum(1, keepdims=True), rtol=digits)
    assert best == int(sums.max())


@pytest.mark.parametrize("stored", ["int8", "uint8"])
@pytest.mark.parametrize(("depth", "transposed"), [(7, 0), (64, 1), (2500, 0)])
def test_a_quantised_product_at_the_ends_of_the_bytes(plugin, stored, depth, transposed):
    """ORT's CPU provider saturates on these, on some processors."""
    limits, random = np.iinfo(stored), np.random.default_rng(depth)
    x, w = (random.choice([limits.min, limits.max], shape) for shape in [(5, depth), (depth, 12)])
    scales, zeros = random.uniform(0.5, 2, 12), random.integers(limits.min, limits.max, 12)
    text = f"""({stored}[n, {depth}] x) => (y) {{
        a = DequantizeLinear(x, scale, zero)
        b = DequantizeLinear<axis = {1 - transposed}>(w, scales, zeros)
        y = Gemm<transB = {transposed}, alpha = 0.5>(a, b)
    }}"""
    constants = {"scale": np.array(0.25, np.float32), "zero": np.array(100, stored)}
    constants |= {"scales": np.float32(scales), "zeros": zeros.astype(stored)}
    session = opened(plugin, stored, text, w=(w.T if transposed else w).astype(stored), **constants)
    terms = (x - 100) / 8, (w - zeros) * scales
    [y] = session.run({"x": x.astype(stored)})
    assert np.all(abs(y - np.matmul(*terms)) <= 1e-5 * np.matmul(*map(abs, terms)))
