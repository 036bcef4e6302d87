"""Tensors of over 2^32 elements, of which the double computes only the last few."""

import numpy as np
import pytest
from onnx import numpy_helper
from support.models import floats, ints, parse

from epforge.smoke.plugin import open_on_cpu

pytestmark = pytest.mark.emulated

#: Both sides are odd, so that no copy moves several elements at a time.
ROWS, COLUMNS = 2**16 + 9, 2**16 + 1
#: In the reference, which has the same last rows and columns.
FEW_ROWS, FEW_COLUMNS = 9, 33
WEIGHTS = {
    "w": floats(3, 3, 1, 2),
    "depthwise": floats(3, 1, 1, 2),
    "b": floats(3),
    "m": floats(3, 3),
    "one": np.ones(3, "f"),
    "last": ints(-1),
    "pads": ints(1, 2, 0, 0, 0, 0),
    "flat": ints(-1),
    "thirds": ints(-1, 3),
    "start": ints(-6),
    "end": ints(2**62),
}


def images(operator, operands="", shape="many"):
    """`x` is channels-last already, so the Transposes move nothing."""
    return f"""r = Reshape(x, {shape}) i = Transpose<perm=[0,3,1,2]>(r) o = {operator}(i{operands})
        t = Transpose<perm=[0,2,3,1]>(o)"""


BODIES = {
    "unary": "t = Tanh(x)",
    "binary": "t = Mul(x, x)",
    "cast-and-where": "c = Cast<to=9>(x) n = Neg(x) t = Where(c, n, x)",
    "pad": "t = Pad(x, pads)",
    "concat": "t = Concat<axis=0>(across, x)",
    "gather": "r = Reshape(x, thirds) i = Constant<value_ints=[2,0,1]>() t = Gather<axis=1>(r, i)",
    "softmax": "t = Softmax(x)",
    "layer-norm": "t = LayerNormalization(x, one, b)",
    "reduce": "t = ReduceSum(x, last)",
    "batch-norm": "r = Reshape(x, thirds) t = BatchNormalization(r, b, b, b, one)",
    "product": "p = MatMul(x, m) q = Add(p, b) t = Relu(q)",
    "convolution-of-many-images": images("Conv", ", w, b"),
    "convolution-of-one-image": images("Conv", ", w, b", "single"),
    "convolution-with-uneven-pads": images("Conv<pads=[0,1,0,0]>", ", w"),
    "depthwise": images("Conv<group=3>", ", depthwise"),
    "transposed": images("ConvTranspose", ", w"),
    "pool-of-many-images": images("MaxPool<kernel_shape=[1,2]>"),
    "pool-of-one-image": images("AveragePool<kernel_shape=[1,2]>", "", "single"),
}


def model_of(body, rows, columns):
    model = parse(f"""(float[{rows}, 1, 3] down, float[1, {columns}, 3] across) => (y) {{
        x = Add(down, across) {body} f = Reshape(t, flat) y = Slice(f, start, end) }}""")
    shapes = {"many": ints(rows, 1, columns, 3), "single": ints(1, rows, columns, 3)}
    weights = WEIGHTS | shapes
    model.graph.initializer.extend(numpy_helper.from_array(a, n) for n, a in weights.items())
    return model


@pytest.mark.parametrize("name", BODIES)
def test_the_end_of_a_huge_tensor_is_right(cuda, double, name):
    down, across = floats(ROWS, 1, 3), floats(1, COLUMNS, 3)
    small = open_on_cpu(model_of(BODIES[name], FEW_ROWS, FEW_COLUMNS))
    [expected] = small.run({"down": down[-FEW_ROWS:], "across": across[:, -FEW_COLUMNS:]})
    with double.set(TAIL=4096):
        session = cuda.open(model_of(BODIES[name], ROWS, COLUMNS), optimize=False)
        [actual] = session.run({"down": down, "across": across})
    np.testing.assert_allclose(actual, expected, rtol=1e-4, atol=1e-5)
