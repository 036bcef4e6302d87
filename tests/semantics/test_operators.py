"""The corners of other operators, where a moved node must still give ORT's result."""

import itertools

import numpy as np
import pytest
from numpy import inf, nan
from semantics.support import Node, counting, ints
from support.models import floats, parse

pytestmark = pytest.mark.native

COORDINATES = [
    "half_pixel",
    "half_pixel_symmetric",
    "pytorch_half_pixel",
    "asymmetric",
    "tf_half_pixel_for_nn",
]


def halves(*values):
    return np.array(values, np.float16)


@pytest.mark.parametrize("end", [2**31 - 2, 2**31 - 1, 2**31, 2**63 - 1, -(2**63)])
def test_a_slice_to_the_greatest_number(plugin, end):
    for start, step in itertools.product([-1, 3, -9, 9], [-1, -2, 2]):
        node = Node("Slice", counting(5), ints(start), ints(end), ints(0), ints(step))
        node.check(plugin)


@pytest.mark.parametrize("coordinates", COORDINATES)
@pytest.mark.parametrize("mode", ["nearest", "linear"])
def test_a_resize_that_keeps_the_shape_or_one_extent(plugin, mode, coordinates):
    inputs = [counting(1, 2, height, width) for height in (1, 3, 5) for width in (2, 9, 10)]
    for scales in ([1, 1, 1, 1.1], [1, 1, 1.3, 1.1], [1, 1, 2, 1.1]):
        attributes = {"mode": mode, "coordinate_transformation_mode": coordinates}
        node = Node("Resize", inputs[0], None, np.float32(scales), **attributes)
        assert node.check(plugin, *inputs) == len(inputs)


def test_a_resize_keeps_an_infinity_that_it_lands_on(plugin):
    x = np.float32([[[[1, inf, 3]]]])
    attributes = {"mode": "linear", "coordinate_transformation_mode": "asymmetric"}
    node = Node("Resize", x, None, np.float32([1, 1, 1, 2]), **attributes)
    assert node.open(plugin).run({"x": x})[0].ravel().tolist() == [1, inf, inf, inf, 3, 3]


@pytest.mark.parametrize("constants", [True, False])
@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_clip_with_bounds_that_are_missing_crossed_or_nan(plugin, dtype, constants):
    x = np.array([-inf, -1, nan, 0.5, 2, inf], dtype)
    for bounds in itertools.product([None, nan, -inf, 1], [None, nan, inf, 0]):
        operands = [None if bound is None else np.array(bound, dtype) for bound in bounds]
        Node("Clip", x, *operands, constants=constants).check(plugin, may_refuse=dtype == "float16")


@pytest.mark.parametrize("constants", [True, False])
@pytest.mark.parametrize("alpha", [1.0, 0.5])
def test_gemm_does_not_read_c_when_beta_is_zero(plugin, alpha, constants):
    operands = counting(2, 3), counting(3, 4), np.float32([nan, inf, -inf, 1])
    Node("Gemm", *operands, alpha=alpha, beta=0.0, constants=constants).check(plugin)


def test_gemm_keeps_nan_when_alpha_is_zero(plugin):
    x = np.float32([[1, 2], [nan, 3]])
    Node("Gemm", x, counting(2, 3), counting(3), alpha=0.0).check(plugin, may_refuse=True)


HALF_NODES = {
    "gemm": Node("Gemm", np.full((1, 64), 40, "f2"), np.full((64, 2), 40, "f2"), alpha=0.125),
    "gemm-of-a-tiny-alpha": Node("Gemm", halves([60000]), halves([60000]), alpha=1e-8),
    "sum": Node("Sum", halves(60000, 2048), halves(60000, 1), halves(-60000, -2048)),
    "mean": Node("Mean", halves(60000), halves(60000)),
    "hard-sigmoid": Node("HardSigmoid", halves(1000, 1001, 1002), alpha=0.3, beta=-299.9),
    "steep-hard-sigmoid": Node("HardSigmoid", halves(0, 1, -1), alpha=1e5),
    "instance-norm": Node(
        "InstanceNormalization", halves([[0, 0, 0, 1]]), halves(50000), halves(-30000)
    ),
    "resize": Node(
        "Resize", halves([[[-3000, 1001, 65504, 65504]]]), None, np.float32([1, 1, 1, 7]),
        mode="linear",
    ),
}  # fmt: skip


@pytest.mark.parametrize("name", HALF_NODES)
def test_float16_is_rounded_only_at_the_end(plugin, name):
    if Node("Add", halves(1), halves(1)).open(plugin) is None:
        pytest.skip("the provider has no float16 arithmetic")
    HALF_NODES[name].check(plugin)


@pytest.mark.parametrize(
    "node",
    [
        Node("ReduceMean", counting(2, 0), ints(1)),
        Node("Range", np.array(0, "f"), np.array(1000, "f"), np.array(0.1, "f")),
        Node("Range", np.array(-3.0), np.array(1.2), np.array(0.3)),
        Node("Pad", counting(0, 2), ints(0, -2, 0, 1), mode="edge"),
        Node("Concat", counting(3, 0), counting(2, 2), axis=1),
        Node("Reshape", counting(0, 2, 3), ints(0, -1), allowzero=1, constants=False),
    ],
    ids=lambda node: node.model.graph.name,
)
def test_a_corner_that_the_text_leaves_open_or_forbids(plugin, node):
    node.check(plugin)


def test_einsum_does_not_copy_an_operand_that_it_broadcasts(plugin):
    model = parse(
        '(float[n, 1] x, float[1, j, k] w) => (y) { y = Einsum<equation = "bi,bjk->b">(x, w) }'
    )
    # A copy of w for each row of x would take 256 GB.
    x, w = floats(2**16, 1), np.ones((1, 1024, 1024), np.float32)
    [y] = plugin.open(model).run({"x": x, "w": w})
    np.testing.assert_allclose(y, x[:, 0] * w.size, rtol=1e-6)
