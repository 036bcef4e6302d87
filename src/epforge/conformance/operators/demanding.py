"""More generators for the hard cases, where an operator's own does not reach what matters."""

import numpy as np
from onnx import numpy_helper

from epforge.conformance.draw import Draw, Node, Setting
from epforge.conformance.operators.quantization import dequantize_linear
from epforge.conformance.operators.registry import MakeNode


def wide_conv(d: Draw) -> Node:
    """The form that suits Winograd's method. Sides of 6 to 8 suit tiles of 2, the others of 4."""
    inputs, filters = d.pick(16, 16, 19), d.pick(16, 16, 21)
    sides = d.pick((6, 8), (8, 7), (13, 12), (14, 17))
    return Node(
        d.values([d.pick(1, 1, 2) if min(sides) > 8 else 1, inputs, *sides]),
        d.values([filters, inputs, 3, 3], (9 * inputs) ** -0.5),
        d.values([filters]) if d.chance(0.7) else None,
        pads=d.pick([1, 1, 1, 1], [1, 1, 1, 1], [0, 1, 1, 0]),
    )


def depthwise_conv(d: Draw) -> Node:
    channels, side = d.pick(3, 8, 19), d.pick(3, 3, 5)
    return Node(
        d.values([1, channels, 9, 8]),
        d.values([channels, 1, side, side], 1 / side),
        d.values([channels]) if d.chance() else None,
        group=channels,
        pads=[side // 2] * 4,
        strides=[d.pick(1, 2)] * 2,
    )


def _factors(d: Draw) -> tuple[int, int, int]:
    """Libraries have other kernels for a single row, for few outputs, and for whole vectors."""
    return d.pick(1, 2, 7, 16), d.pick(8, 32, 67), d.pick(1, 2, 3, 4, 8, 16, 35)


def dense_matmul(d: Draw) -> Node:
    rows, depth, columns = _factors(d)
    return Node(d.values([rows, depth]), d.values([depth, columns], depth**-0.5))


def dense_gemm(d: Draw) -> Node:
    rows, depth, columns = _factors(d)
    return Node(
        d.values([rows, depth]),
        d.values([columns, depth], depth**-0.5),
        d.values([columns]),
        alpha=d.pick(None, None, 0.125),
        beta=d.pick(None, None, 0.0),
        transB=1,
    )


def dequantize_by_any_scale(d: Draw) -> Node:
    """Its scales are its only floats, so here they count as data."""
    node = dequantize_linear(d)
    x, scales, zero = node.operands
    assert isinstance(scales, Setting)
    return Node(x, scales.values, zero, **node.attributes)


def hard_constant(d: Draw) -> Node:
    limits = np.finfo(d.dtype)
    value = d.pick(0, 5e3, limits.max, limits.smallest_normal, np.nan, np.inf, -np.inf)
    shape = Setting(np.array([d.dim(1), d.dim(2)]))
    return Node(shape, value=numpy_helper.from_array(np.array([value], d.dtype)))


def scaled_range(d: Draw) -> Node:
    """Powers of two keep the number of elements beyond doubt."""
    limits = np.finfo(d.dtype)
    unit = 2.0 ** d.pick(limits.minexp, -10, 10, limits.maxexp - 6)
    start, step = d.pick(0, -7, 3), d.pick(1, -1, 2)
    limit = start + step * d.dim(1, 12)
    return Node(*(Setting(np.array(unit * n, d.dtype)) for n in (start, limit, step)))


#: The hard cases of these operators draw from each of these in turn, and from their own generator.
DEMANDING: dict[str, tuple[MakeNode, ...]] = {
    "ConstantOfShape": (hard_constant,),
    "Conv": (wide_conv, wide_conv, wide_conv, depthwise_conv),
    "DequantizeLinear": (dequantize_by_any_scale,),
    "Gemm": (dense_gemm,),
    "MatMul": (dense_matmul,),
    "Range": (scaled_range,),
}
