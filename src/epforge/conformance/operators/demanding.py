"""More generators for the hard cases, where an operator's own does not reach what matters."""

import functools

import numpy as np
from onnx import numpy_helper

from epforge.conformance.draw import Draw, Node, Setting, arrays_of
from epforge.conformance.operators.quantization import dequantize_linear, quantize_linear
from epforge.conformance.operators.registry import MakeNode


def wide_conv(d: Draw, images: list[tuple[int, int]]) -> Node:
    """The form that suits Winograd's method."""
    inputs, filters = d.pick(16, 16, 19), d.pick(16, 16, 21)
    sides = d.pick(*images)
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


def lopsided_pool(d: Draw) -> Node:
    """The last windows lie almost wholly in the padding, which does not count."""
    side = d.pick(7, 13)
    x = d.values([1, 2, side, side])
    return Node(x, kernel_shape=[side, side], pads=[0, 0, side - 1, side - 1])


#: Just past what CANN takes for each part of a window.
FAR_WINDOWS = {"kernel": 513, "pad": 257, "dilation": 257, "stride": 65}


def far_window(d: Draw, operator: str, part: str, rank: int) -> Node:
    """A convolution or a pool whose window has one `part` past that limit, along one axis."""
    axis = d.integer(max(rank - 2, 0), rank - 1)

    def along(size: int, others: int = 1) -> list[int]:
        return [size if each == axis else others for each in range(rank)]

    sizes = {"kernel": 2, "pad": 0, "dilation": 1, "stride": 1, part: FAR_WINDOWS[part]}
    is_pool = operator.endswith("Pool")
    if is_pool and part == "pad":
        sizes["kernel"] += sizes["pad"]
    kernel = along(sizes["kernel"])
    span = (sizes["kernel"] - 1) * sizes["dilation"] + 1
    x = d.values([1, 2, *along(span + 2 * (sizes["stride"] + sizes["pad"]), 2)])
    return Node(
        x,
        *([] if is_pool else [d.values([2, 2, *kernel], 0.5)]),
        kernel_shape=kernel,
        pads=along(sizes["pad"], 0) * 2,
        dilations=along(sizes["dilation"]),
        strides=along(sizes["stride"]),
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


def offset_rows(d: Draw, rank: int) -> Node:
    """A mean far above the deviation, which a variance computed as E[x^2] - E[x]^2 cannot bear."""
    shape = [2, 3, d.pick(16, 40)][-rank:]
    offset = d.dtype.type(30 if d.dtype == np.float16 else 5000)
    return Node(d.values(shape) + offset, d.values(shape[1:2]), d.values(shape[1:2]))


def _with_any_scales(make_node: MakeNode) -> MakeNode:
    """Let a quantiser's scales count as data, so that they get hard values too."""

    def make(d: Draw) -> Node:
        node = make_node(d)
        x, scales, zero = arrays_of(node)
        return Node(x, scales, zero, **node.attributes)

    return make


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


#: The hard cases of these operators also draw these forms, whose names are in the cases' names.
DEMANDING: dict[str, dict[str, MakeNode]] = {
    "AveragePool": {"lopsided": lopsided_pool},
    "ConstantOfShape": {"value": hard_constant},
    "Conv": {
        # Winograd's method takes tiles of 2 for the small images, and tiles of 4 for the others.
        "small": functools.partial(wide_conv, images=[(6, 8), (8, 7)]),
        "wide": functools.partial(wide_conv, images=[(13, 12), (10, 17)]),
        "depthwise": depthwise_conv,
    },
    "DequantizeLinear": {"scales": _with_any_scales(dequantize_linear)},
    "Gemm": {"dense": dense_gemm},
    "InstanceNormalization": {"offset": functools.partial(offset_rows, rank=3)},
    "LayerNormalization": {"offset": functools.partial(offset_rows, rank=2)},
    "MatMul": {"dense": dense_matmul},
    "QuantizeLinear": {"scales": _with_any_scales(quantize_linear)},
    "Range": {"scaled": scaled_range},
}
