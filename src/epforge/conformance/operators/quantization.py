"""Conversions between floats and eight bits, and the integer matrix product."""

import numpy as np

from epforge.base.arrays import Array
from epforge.conformance.draw import Draw, Node, Setting, setting
from epforge.conformance.operators.registry import generates

BYTES = ("uint8", "int8")


def any_bytes(d: Draw, shape: list[int], dtype: np.dtype) -> Array:
    limits = np.iinfo(dtype)
    return np.asarray(d.data.integers(limits.min, limits.max + 1, shape), dtype)


def zero_points(d: Draw, shape: list[int], dtype: np.dtype) -> Setting:
    limits = np.iinfo(dtype)
    choices = [limits.min, limits.max, 0, *(d.settings.randint(limits.min, limits.max),) * 3]
    drawn = [d.settings.choice(choices) for _ in range(int(np.prod(shape)))]
    return setting(np.reshape(drawn, shape), dtype)


def _scaling(d: Draw) -> tuple[list[int], int | None, Array]:
    """A tensor's shape, the axis of its scales if it has several, and those scales."""
    shape = d.shape(max_rank=4)
    axis = d.axis(len(shape)) if d.opset >= 13 and shape and d.chance() else None
    if axis is not None:
        shape[axis] = max(2, d.extent("scales", d.integer(2, 5)))
    exact = d.chance(0.3)
    scales = [
        2.0 ** d.settings.randint(-7, 2) if exact else d.settings.uniform(0.01, 3)
        for _ in range(1 if axis is None else shape[axis])
    ]
    return shape, axis, np.array(scales[0] if axis is None else scales, np.float32)


@generates("QuantizeLinear", types=("float32",), cases=80)
def quantize_linear(d: Draw) -> Node:
    shape, axis, scales = _scaling(d)
    steps = scales if axis is None else scales.reshape(-1, *[1] * len(shape[axis:][1:]))
    # Halves are exact, and must go to the even side, only where the scale is a power of two.
    fractions = d.data.uniform(-0.45, 0.45, shape)
    halves = (np.frexp(steps)[0] == 0.5) & (d.data.random(shape) < 0.3)
    x = (d.data.integers(-300, 300, shape) + np.where(halves, 0.5, fractions)) * steps
    dtype = np.dtype(d.pick(*BYTES))
    # Where ORT has no kernel yet, the reference goes through int32.
    huge = 1e12 if d.opset <= 23 else 1e6
    return Node(
        d.sprinkle(np.asarray(x, np.float32), 0, 1e4, -1e4, huge, -huge),
        Setting(scales),
        zero_points(d, list(scales.shape), dtype) if d.chance(0.85) else None,
        axis=axis,
    )


@generates("DequantizeLinear", types=(*BYTES, *BYTES, "int32"), cases=80)
def dequantize_linear(d: Draw) -> Node:
    shape, axis, scales = _scaling(d)
    has_zero_point = d.chance(0.85) and d.dtype != np.int32
    return Node(
        any_bytes(d, shape, d.dtype),
        Setting(scales),
        zero_points(d, list(scales.shape), d.dtype) if has_zero_point else None,
        axis=axis,
    )


@generates("DynamicQuantizeLinear", types=("float32",))
def dynamic_quantize_linear(d: Draw) -> Node:
    # The range always takes in zero, which data of one sign shows.
    x = d.values(d.shape(low=1), d.pick(0.01, 1, 100))
    return Node(np.asarray(d.pick(x, x, abs(x), -abs(x))), outputs=3)


@generates("MatMulInteger", types=BYTES, cases=80)
def matmul_integer(d: Draw) -> Node:
    rows, depth = d.dim(high=9), d.extent("depth", d.integer(1, 70))
    columns = d.extent("columns", d.integer(1, 20))
    batch = [d.dim(high=3) for _ in range(d.pick(0, 1, 1, 2))]
    right = [*(d.broadcast_to(batch) if d.chance(0.25) else []), depth, columns]
    dtype = np.dtype(d.pick(*BYTES))
    per_column = len(right) == 2 and d.chance()
    return Node(
        any_bytes(d, [*batch, rows, depth], d.dtype),
        any_bytes(d, right, dtype),
        zero_points(d, [], d.dtype) if d.chance(0.8) else None,
        zero_points(d, [columns] if per_column else [], dtype) if d.chance(0.8) else None,
    )
