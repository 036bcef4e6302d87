"""Convolutions and pools at the corners where ORT's CPU provider departs from ONNX's text."""

import itertools

import numpy as np
import pytest
from semantics.support import Node, counting

from epforge.conformance.reference import evaluate_window

pytestmark = pytest.mark.native

SAME = ["SAME_UPPER", "SAME_LOWER"]
POOLS = {
    "max": ("MaxPool", {}),
    "average": ("AveragePool", {}),
    "average-with-pads": ("AveragePool", {"count_include_pad": 1}),
    "old-average-with-pads": ("AveragePool", {"count_include_pad": 1, "opset": 11}),
}


def images(*lengths, dtype="float32"):
    return [counting(1, 2, length, 12 - length, dtype=dtype) for length in lengths]


@pytest.mark.parametrize("constants", [True, False])
@pytest.mark.parametrize("auto_pad", SAME)
@pytest.mark.parametrize("operator", ["Conv", "ConvTranspose"])
def test_same_padding_of_a_convolution_with_a_long_stride(plugin, operator, auto_pad, constants):
    inputs = images(*range(1, 12))
    for kernel, strides in [((1, 1), (4, 2)), ((2, 1), (7, 5)), ((3, 2), (1, 6))]:
        operands = inputs[0], counting(2, 2, *kernel), counting(2)
        node = Node(operator, *operands, strides=strides, auto_pad=auto_pad, constants=constants)
        assert node.check(plugin, *inputs) == len(inputs)


@pytest.mark.parametrize("auto_pad", SAME)
@pytest.mark.parametrize(
    ("operator", "dtype"), [("MaxPool", "int8"), ("AveragePool", "float32")], ids=str
)
def test_same_padding_of_a_pool_with_a_long_stride(plugin, operator, dtype, auto_pad):
    inputs = images(*range(1, 12), dtype=dtype)
    for kernel, strides in [((1, 1), (3, 2)), ((2, 1), (7, 5)), ((3, 2), (1, 6))]:
        node = Node(operator, inputs[0], kernel_shape=kernel, strides=strides, auto_pad=auto_pad)
        if dtype == "int8" and Node(operator, inputs[0], kernel_shape=kernel).open(plugin) is None:
            pytest.skip("the provider pools no integers")
        assert node.check(plugin, *inputs) == len(inputs)


def test_a_float_maximum_crops_as_an_integer_one_does(plugin):
    """Recent versions of ORT reject it."""
    x = np.arange(8, dtype=np.float32).reshape(1, 1, 8)
    node = Node("MaxPool", x, kernel_shape=[1], strides=[4], auto_pad="SAME_UPPER")
    assert node.open(plugin).run({"x": x})[0].tolist() == [[[1, 5]]]


@pytest.mark.parametrize("auto_pad", SAME)
@pytest.mark.parametrize("operator", ["MaxPool", "AveragePool"])
def test_a_dilated_pool_with_same_padding_stays_on_the_cpu(plugin, operator, auto_pad):
    node = Node(operator, counting(1, 2, 8), kernel_shape=[3], dilations=[2], auto_pad=auto_pad)
    assert node.open(plugin) is None


@pytest.mark.parametrize("ceil_mode", [0, 1])
@pytest.mark.parametrize("pool", POOLS)
def test_a_pool_larger_than_its_input(plugin, pool, ceil_mode):
    operator, attributes = POOLS[pool]
    inputs = [counting(2, 3, *extents) for extents in itertools.product([1, 2, 3, 6], repeat=2)]
    for kernel, stride, pads in [
        (3, 2, [0, 0, 0, 0]),
        (3, 1, [0, 0, 0, 0]),
        (5, 4, [0, 0, 0, 0]),
        (5, 3, [1, 1, 1, 1]),
        (4, 3, [0, 1, 1, 0]),
    ]:
        window = {"kernel_shape": [kernel] * 2, "strides": [stride] * 2, "pads": pads}
        node = Node(operator, inputs[0], ceil_mode=ceil_mode, **window, **attributes)
        assert node.check(plugin, *inputs) >= 9


def test_the_average_of_a_window_that_steps_over_the_image(plugin):
    inputs = [counting(1, 2, *extents) for extents in itertools.product([1, 2, 3, 5], repeat=2)]
    node = Node("AveragePool", inputs[0], kernel_shape=[3, 2], dilations=[2, 3], pads=[2, 1, 2, 1])
    assert node.check(plugin, *inputs) >= 12


@pytest.mark.parametrize("constants", [True, False])
@pytest.mark.parametrize(
    ("operator", "image", "weight", "attributes"),
    [
        ("Conv", (2, 2, 0), (3, 2, 3), {"pads": [2, 2]}),
        ("Conv", (2, 2, 0, 4), (3, 2, 2, 2), {"pads": [3, 0, 0, 0]}),
        ("Conv", (2, 0, 4), (3, 0, 2), {}),
        ("ConvTranspose", (2, 2, 0), (2, 3, 5), {"strides": [2]}),
    ],
)
def test_a_convolution_of_nothing_gives_its_bias(
    plugin, operator, image, weight, attributes, constants
):
    operands = counting(*image), counting(*weight), counting(3)
    node = Node(operator, *operands, constants=constants, **attributes)
    [y] = node.open(plugin).run(node.feeds)
    assert y.shape == evaluate_window(node.model, node.feeds).shape
    assert y.size > 0
    assert (np.moveaxis(y, 1, -1) == counting(3)).all()
