"""Sums of products. Each may be off by a share of the sum of its own terms' magnitudes."""

import functools
import math
from collections.abc import Callable

import numpy as np

from epforge.base.arrays import Array
from epforge.conformance.arithmetic.registry import LARGEST, Operation, bounds, finite_part
from epforge.conformance.bounds import Bounds
from epforge.conformance.window_reference import WINDOW_OPERATORS

_LARGEST_HALF = float(np.finfo(np.float16).max)
#: For the float32 convolutions that suit Winograd's method, whose transforms magnify rounding.
WINOGRAD_TOLERANCE = 1e-4


def _sum(
    op: Operation,
    linear: Callable[..., Array],
    *factors: Array,
    terms: int,
    bias: Array | float = 0,
    headroom: float = 1,
    largest: float = LARGEST,
    least_tolerance: float = 0,
) -> Bounds:
    """Bound `linear(*factors) + bias`, where `linear` has no negative coefficient.

    Partial sums can be `headroom` times the result's terms, and overflow past `largest`.
    """
    sizes = [abs(finite_part(factor)) for factor in factors]
    value, products = linear(*factors) + bias, linear(*sizes)
    bias_size = abs(finite_part(np.asarray(bias)))
    tolerance = op.sum_tolerance(terms) + max(least_tolerance - op.tolerance, 0)
    slack = tolerance * products + op.underflow * (1 if op.is_half else terms) * (products > 0)
    if op.narrowed:
        largest = _LARGEST_HALF
        slack = slack + tolerance * bias_size + op.underflow
    else:
        # Adding a term moves a sum by at most twice the term, so zeros give exactly the bias.
        slack = slack + np.minimum(tolerance * bias_size, 2 * products)
    result = Bounds.around(value, slack)

    total = (products + bias_size) * (1 + tolerance) * headroom
    if np.any(total > largest):
        # The positive terms may be added first, or the negative ones.
        balance = np.where(np.isfinite(value), value * headroom, 0)
        up, down = total + balance > 2 * largest, total - balance > 2 * largest
        finite = np.isfinite(value)
        low = np.where(down & finite, -np.inf, result.low)
        high = np.where(up & finite, np.inf, result.high)
        result = Bounds(low, high, np.where(finite, up & down, total > largest))
    return result


def _suits_winograd(op: Operation, w: Array) -> bool:
    steps = [*op.attributes.get("strides", []), *op.attributes.get("dilations", [])]
    is_plain = {*steps, op.attributes.get("group", 1)} == {1}
    return (
        op.node.op_type == "Conv" and is_plain and w.shape[2:] == (3, 3) and min(w.shape[:2]) >= 16
    )


@bounds("Conv", "ConvTranspose")
def convolution(op: Operation, x: Array, w: Array, bias: Array | None = None) -> Bounds:
    convolve = functools.partial(WINDOW_OPERATORS[op.node.op_type], op.attributes)
    groups, per_channel = op.attributes.get("group", 1), (-1, *[1] * (x.ndim - 2))
    filters = w
    if op.node.op_type == "ConvTranspose":
        filters = w.reshape(groups, -1, *w.shape[1:]).swapaxes(1, 2)
    terms = x.shape[1] // groups * math.prod(w.shape[2:])
    offset = 0.0 if bias is None else bias.reshape(per_channel)
    least = WINOGRAD_TOLERANCE if _suits_winograd(op, w) else 0
    result = _sum(op, convolve, x, w, terms=terms, bias=offset, least_tolerance=least)
    if np.isfinite(w).all():
        return result
    # Padding, and the gaps in a transposed convolution, may be multiplied as zeros or be skipped.
    unbounded = (~np.isfinite(filters)).reshape(-1, terms).sum(1).reshape(per_channel)
    ones = np.ones_like(x)
    meets_padding = convolve(ones, 1.0 * ~np.isfinite(w)) < unbounded
    return result.open(meets_padding & (convolve(ones, 1.0 * np.isnan(w)) == 0))


@bounds("MatMul")
def matmul(op: Operation, a: Array, b: Array) -> Bounds:
    return _sum(op, np.matmul, a, b, terms=a.shape[-1])


@bounds("Gemm")
def gemm(op: Operation, a: Array, b: Array, c: Array | None = None) -> Bounds:
    alpha, beta = op.attributes.get("alpha", 1), op.attributes.get("beta", 1)
    a, b = (x.T if op.attributes.get(f"trans{n}") else x for n, x in (("A", a), ("B", b)))
    bias = np.zeros(()) if c is None or beta == 0 else beta * c
    # Either factor may be scaled by alpha, or their product.
    headroom = max(1, 1 / abs(alpha)) if alpha else 1
    result = _sum(op, np.matmul, alpha * a, b, terms=len(b), bias=bias, headroom=headroom)
    slack = 0 if beta == 1 else op.tolerance * abs(finite_part(bias)) + op.underflow
    return Bounds(result.low - slack, result.high + slack, result.nan)


@bounds("AveragePool")
def average_pool(op: Operation, x: Array) -> Bounds:
    terms = math.prod(op.attributes["kernel_shape"])
    average = functools.partial(WINDOW_OPERATORS["AveragePool"], op.attributes)
    return _sum(op, average, x, terms=terms, headroom=terms)


def reduced_axes(op: Operation, x: Array, operand: Array | None) -> tuple[int, ...]:
    if op.node.op_type.startswith("Global"):
        return tuple(range(2, x.ndim))
    axes = tuple(op.attributes.get("axes", ()) if operand is None else operand.tolist())
    return axes if axes or op.attributes.get("noop_with_empty_axes") else tuple(range(x.ndim))


@bounds("ReduceSum", "ReduceMean", "GlobalAveragePool")
def reduction(op: Operation, x: Array, operand: Array | None = None) -> Bounds:
    axes, keepdims = reduced_axes(op, x, operand), bool(op.attributes.get("keepdims", 1))
    terms = math.prod(x.shape[axis] for axis in axes)
    divisor = 1 if op.node.op_type == "ReduceSum" else terms

    def reduce(values: Array) -> Array:
        return np.asarray(np.sum(values, axes, keepdims=keepdims) / divisor)

    return _sum(op, reduce, x, terms=terms, headroom=divisor)


@bounds("Sum", "Mean")
def variadic(op: Operation, *operands: Array) -> Bounds:
    divisor = 1 if op.node.op_type == "Sum" else len(operands)
    return _sum(
        op,
        lambda stacked: stacked.sum(0) / divisor,
        np.stack(np.broadcast_arrays(*operands)),
        terms=len(operands),
        headroom=divisor,
        # These are chains of additions in the operands' own type.
        largest=float(np.finfo(op.dtype).max),
    )
