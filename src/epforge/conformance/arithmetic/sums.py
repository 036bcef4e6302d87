"""Sums of products. Each may be off by a share of the sum of its own terms' magnitudes."""

import dataclasses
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


@bounds("ReduceL1", "ReduceSumSquare", "ReduceL2", "ReduceLogSum", "ReduceLogSumExp")
def function_of_sum(op: Operation, x: Array, operand: Array | None = None) -> Bounds:
    axes, keepdims = reduced_axes(op, x, operand), bool(op.attributes.get("keepdims", 1))
    name, terms = op.node.op_type, math.prod(x.shape[axis] for axis in axes)
    total = functools.partial(np.sum, axis=axes, keepdims=keepdims)
    # A float16 model's sum is held in float32.
    inner = dataclasses.replace(op, dtype=np.dtype("float32"))
    if name == "ReduceLogSumExp":
        shift = finite_part(x.max(axes, keepdims=True, initial=-np.inf))
        sums = _sum(inner, total, np.exp(x - shift), terms=terms)
        shift = shift.reshape(sums.low.shape)
        low, high = np.log(sums.low) + shift, np.log(sums.high) + shift
    else:
        values = {"ReduceL1": abs(x), "ReduceLogSum": x}.get(name, x * x)
        sums = _sum(inner, total, values, terms=terms)
        low, high = sums.low, sums.high
        if name in ("ReduceL2", "ReduceLogSum"):
            # A sum whose sign is in doubt has a logarithm that may be NaN.
            sums = sums.or_nan((low < 0) & (name == "ReduceLogSum"))
            finish = np.sqrt if name == "ReduceL2" else np.log
            low, high = finish(np.where(high >= 0, np.maximum(low, 0), low)), finish(high)
    return Bounds(op.near(np.asarray(low)).low, op.near(np.asarray(high)).high, sums.nan)


@bounds("ReduceProd")
def product(op: Operation, x: Array, operand: Array | None = None) -> Bounds:
    axes, keepdims = reduced_axes(op, x, operand), bool(op.attributes.get("keepdims", 1))
    value = np.asarray(np.prod(x, axes, keepdims=keepdims))
    tolerance = op.sum_tolerance(math.prod(x.shape[axis] for axis in axes))
    # In some order, a partial product may overflow or underflow.
    digits = finite_part(np.log10(abs(x)))
    reach = [np.sum(np.maximum(side, 0), axes, keepdims=keepdims) for side in (digits, -digits)]
    result = Bounds.around(value, tolerance * abs(value) + op.underflow)
    return result.open_unless_nan(np.maximum(*reach) > 37)


@bounds("STFT")
def spectrum(
    op: Operation,
    signal: Array,
    step: Array,
    window: Array | None = None,
    length: Array | None = None,
) -> Bounds:
    if window is None:
        assert length is not None
        window = np.ones(length.item())
    starts = np.arange(0, signal.shape[1] - len(window) + 1, step.item())
    frames = signal[:, starts[:, None] + np.arange(len(window))] * window[:, None]
    spectra = np.fft.fft(frames[..., 0] + (1j * frames[..., 1] if frames.shape[-1] > 1 else 0))
    spectra = spectra[..., : len(window) // 2 + 1 if op.attributes.get("onesided", 1) else None]
    size = abs(frames).sum((-2, -1), keepdims=True)
    value = np.where(np.isnan(size), np.nan, np.stack([spectra.real, spectra.imag], -1))
    slack = op.sum_tolerance(len(window)) * size + len(window) * op.underflow
    return Bounds.around(value, slack).open(size > LARGEST)


@bounds("CumSum")
def running_sum(op: Operation, x: Array, axis: Array) -> Bounds:
    def accumulate(values: Array) -> Array:
        lines = np.moveaxis(values, axis.item(), 0)[::step]
        sums = np.cumsum(lines, 0)
        if op.attributes.get("exclusive"):
            sums = np.concatenate([np.zeros_like(sums[:1]), sums[:-1]])
        return np.moveaxis(sums[::step], 0, axis.item())

    step = -1 if op.attributes.get("reverse") else 1
    return _sum(op, accumulate, x, terms=x.shape[axis.item()])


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
