"""Operators that compute on quantised bytes. Most are a float operator's node, made into bytes."""

import math

import numpy as np

from epforge.base.arrays import Array
from epforge.conformance.draw import Draw, Node, Setting, arrays_of, setting
from epforge.conformance.operators import window
from epforge.conformance.operators.quantization import BYTES, any_bytes, zero_points
from epforge.conformance.operators.registry import ORT, generates

_INT8 = np.dtype("int8")


def _scale(d: Draw, size: float = 0.02, count: int | None = None) -> Setting:
    sizes = [size * d.settings.uniform(0.7, 1.4) for _ in range(count or 1)]
    return setting(sizes if count else sizes[0], np.float32)


def _activations(d: Draw, shape: list[int]) -> tuple[Array, Setting, Setting]:
    return any_bytes(d, shape, d.dtype), _scale(d), zero_points(d, [], d.dtype)


def _result(d: Draw, size: float = 0.05) -> tuple[Setting, Setting]:
    return _scale(d, size), zero_points(d, [], d.dtype)


def _weights(d: Draw, shape: list[int], axis: int) -> tuple[Setting, Setting, Setting]:
    """Always of seven bits, since ORT's products saturate on processors without VNNI."""
    count = shape[axis] if d.chance() else None
    dtype = d.pick(_INT8, _INT8 if d.dtype == _INT8 else np.dtype("uint8"))
    middle = 0 if dtype == _INT8 else 64
    depth = math.prod(shape) // shape[axis]
    values = np.random.default_rng(d.settings.getrandbits(32)).integers(-63, 64, shape)
    return (
        setting(values + middle, dtype),
        _scale(d, 0.02 * depth**-0.5, count),
        setting(np.full([count] if count else [], middle), dtype),
    )


def _bias(d: Draw, count: int) -> Setting | None:
    return (
        setting([d.settings.randint(-999, 999) for _ in range(count)], np.int32)
        if d.chance()
        else None
    )


def _convolution(d: Draw) -> tuple[Node, list[int], list[int]]:
    """ORT's quantised kernels take no empty tensors, and no dilations with automatic padding."""
    node = window.conv(d)
    if node.attributes["auto_pad"] in ("SAME_UPPER", "SAME_LOWER"):
        node.attributes["dilations"] = None
    x, w, *_ = ([max(size, 1) for size in x.shape] for x in arrays_of(node) if x is not None)
    return node, x, w


@generates("QLinearConv", types=BYTES, cases=30, steps=1)
def conv(d: Draw) -> Node:
    node, x, w = _convolution(d)
    return node.with_operands(*_activations(d, x), *_weights(d, w, 0), *_result(d), _bias(d, w[0]))


@generates("ConvInteger", types=("uint8",), cases=30)
def conv_integer(d: Draw) -> Node:
    node, x, w = _convolution(d)
    zeros = (zero_points(d, [], d.dtype) if d.chance(0.8) else None for _ in range(2))
    return node.with_operands(any_bytes(d, x, d.dtype), any_bytes(d, w, d.dtype), *zeros)


def _factors(d: Draw, max_batch: int = 2) -> tuple[list[int], list[int]]:
    depth, columns = d.extent("depth", d.integer(1, 40)), d.extent("columns", d.integer(1, 12))
    return [*(d.dim(1, 4) for _ in range(1 + d.integer(0, max_batch))), depth], [depth, columns]


@generates("QLinearMatMul", types=BYTES, cases=30, steps=1)
def matmul(d: Draw) -> Node:
    left, right = _factors(d)
    return Node(*_activations(d, left), *_weights(d, right, 1), *_result(d))


@generates(ORT + "QGemm", types=BYTES, cases=30, steps=1)
def gemm(d: Draw) -> Node:
    left, right = _factors(d, max_batch=0)
    transpose_a, transpose_b = d.chance(0.2), d.chance()
    return Node(
        *_activations(d, left[::-1] if transpose_a else left),
        *_weights(d, right[::-1] if transpose_b else right, 1 - transpose_b),
        _bias(d, right[1]),
        *(_result(d) if d.chance(0.7) else ()),
        alpha=d.pick(None, 0.5),
        transA=int(transpose_a),
        transB=int(transpose_b),
    )


def _real_bias(d: Draw, count: int) -> Setting | None:
    return setting([d.settings.gauss() for _ in range(count)], np.float32) if d.chance() else None


@generates(ORT + "DynamicQuantizeMatMul", types=("float32",), cases=20)
def dynamic_matmul(d: Draw) -> Node:
    left, right = _factors(d)
    return Node(d.values(left), *_weights(d, right, 1), _real_bias(d, right[1]))


@generates(ORT + "MatMulIntegerToFloat", types=BYTES, cases=20)
def matmul_to_float(d: Draw) -> Node:
    left, right = _factors(d)
    a, b = _activations(d, left), _weights(d, right, 1)
    return Node(a[0], b[0], a[1], b[1], a[2], b[2], _real_bias(d, right[1]))


@generates(ORT + "QLinearAdd", ORT + "QLinearMul", types=BYTES, cases=16, steps=1)
def binary(d: Draw) -> Node:
    shape = d.shape(1, 4, low=1)
    return Node(*_activations(d, shape), *_activations(d, d.broadcast_to(shape)), *_result(d))


@generates(ORT + "QLinearSigmoid", types=BYTES, cases=12, steps=1)
def sigmoid(d: Draw) -> Node:
    return Node(*_activations(d, d.shape(1, low=1)), *_result(d, 0.005))


@generates(ORT + "QLinearLeakyRelu", types=BYTES, cases=12, steps=1)
def leaky_relu(d: Draw) -> Node:
    return Node(*_activations(d, d.shape(1, low=1)), *_result(d), alpha=d.pick(None, 0.3))


@generates(ORT + "QLinearSoftmax", types=BYTES, cases=12, steps=1)
def softmax(d: Draw) -> Node:
    shape = d.shape(1, 4, low=1)
    result = setting(1 / 256, np.float32), setting(np.iinfo(d.dtype).min, d.dtype)
    return Node(*_activations(d, shape), *result, axis=d.axis(len(shape)), opset=13)


@generates(ORT + "QLinearGlobalAveragePool", types=BYTES, cases=12, steps=1)
def global_pool(d: Draw) -> Node:
    return Node(*_activations(d, [d.dim(1), d.dim(1), *d.shape(1, 3, low=1)]), *_result(d, 0.02))


@generates(ORT + "QLinearAveragePool", types=BYTES, cases=20, steps=1)
def average_pool(d: Draw) -> Node:
    kernel = [d.integer(1, 3) for _ in range(d.pick(1, 2, 2))]
    return Node(
        *_activations(d, [d.dim(1, 2), d.dim(1, 3), *(d.dim(k, 7) for k in kernel)]),
        *_result(d, 0.02),
        kernel_shape=kernel,
        strides=[d.integer(1, 2) for _ in kernel],
        pads=[d.integer(0, k // 2) for k in kernel] * 2,
        count_include_pad=d.pick(None, 1),
    )


@generates(ORT + "QLinearConcat", types=BYTES, cases=12, steps=1)
def concat(d: Draw) -> Node:
    shape = d.shape(1, 4, low=1)
    axis = d.axis(len(shape))
    parts = [each for _ in range(d.integer(1, 3)) for each in _activations(d, shape)]
    return Node(*_result(d, 0.02), *parts, axis=axis)
