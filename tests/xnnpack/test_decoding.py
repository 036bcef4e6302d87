"""The kernels of a decoder's step, against float64."""

import math

import numpy as np
import pytest
from support.checks import Checked
from support.models import floats, parse
from xnnpack.own_terms import check_clamped_sums, check_sums

from epforge.models.builder import GraphBuilder

pytestmark = pytest.mark.native

THREADS = {"intra_op_num_threads": "3"}


@pytest.mark.parametrize("depth", [1, 257, 5000])
@pytest.mark.parametrize("columns", [16, 33, 64, 79, 200])
def test_one_row_with_a_bias_a_residual_and_a_relu(xnnpack, depth, columns):
    weight, bias = floats(depth, columns), floats(columns)
    g = GraphBuilder("row", opset=17)
    product = g.op("MatMul", g.input("x", [1, depth]), g.initializer(weight))
    y = g.op("Add", g.op("Add", product, g.initializer(bias)), g.input("r", [1, columns]))
    g.output(g.op("Relu", y))
    x, residual = floats(1, depth, seed=1), floats(1, columns, seed=2)
    residual[0, :2] = np.nan, -np.inf
    [y] = xnnpack.open(g.model(), options=THREADS).run({"x": x, "r": residual})
    exact = np.float64(x) @ weight + bias + residual
    check_clamped_sums(y, exact, abs(x) @ abs(weight) + abs(bias) + abs(residual), 0, np.inf)


@pytest.mark.parametrize("accuracy_level", [0, 4])
@pytest.mark.parametrize(("bits", "block"), [(4, 16), (4, 32), (4, 128), (8, 16), (8, 64)])
def test_block_products_do_not_saturate(xnnpack, bits, block, accuracy_level):
    """Each group of inputs is whole steps up to 127, so rounding them changes nothing."""
    depth, columns, top = 200, 37, 2**bits - 1
    blocks = -(-depth // block)
    random = np.random.default_rng(block)
    levels = random.integers(top + 1, size=(columns, blocks * block))
    levels[:2] = [[top], [0]]
    scales = np.float32(random.uniform(-1, 1, (columns, blocks)))
    stored = levels if bits == 8 else levels[:, ::2] | levels[:, 1::2] << 4
    g = GraphBuilder("blocks", opset=17)
    operands = (np.uint8(stored).reshape(columns, blocks, -1), scales)
    form = {"K": depth, "N": columns, "bits": bits, "block_size": block}
    x = g.input("x", ["rows", depth])
    y = g.op("MatMulNBits", x, *map(g.initializer, operands), accuracy_level=accuracy_level, **form)
    g.output(y)
    model = g.model()
    model.graph.node[0].domain = "com.microsoft"
    model.opset_import.add(domain="com.microsoft", version=1)
    session = xnnpack.open(model, options=THREADS)

    weights = ((levels - 2 ** (bits - 1)) * np.float64(scales).repeat(block, 1))[:, :depth].T
    for rows in (1, 3, 70):
        x = np.float32(random.integers(-127, 128, (rows, depth)))
        x[:, ::16] = 127
        x[-1] = -127
        [y] = session.run({"x": x})
        check_sums(y, x @ weights, abs(x) @ abs(weights))


@pytest.mark.parametrize(("queries", "keys", "width"), [(1, 1, 8), (1, 600, 64), (5, 257, 21)])
def test_few_queries_under_a_mask_that_hides_whole_parts(xnnpack, queries, keys, width):
    model = parse(
        """(float[2, 6, s, d] q, float[2, 2, n, d] k, float[2, 2, n, d] v, bool[2, 1, s, n] mask)
            => (y) { y = Attention(q, k, v, mask) }""",
        opset=23,
    )
    mask = floats(2, 1, queries, keys) > -1
    mask[0, :, :, :512] = False
    caches = {name: floats(2, 2, keys, width, seed=ord(name)) for name in "kv"}
    Checked(xnnpack, model, options=THREADS).run(
        q=floats(2, 6, queries, width), mask=mask, **caches
    )


def test_erf_keeps_its_digits_near_zero(xnnpack):
    x = np.float32(np.concatenate([np.linspace(-6, 6, 4001), np.logspace(-30, 0, 500)]))
    [y] = xnnpack.open(parse("(float[n] x) => (y) { y = Erf(x) }")).run({"x": x})
    np.testing.assert_allclose(y, list(map(math.erf, x.tolist())), rtol=1e-6)
