"""Operators that change the type of values, or the grid on which they are sampled."""

from typing import Any

import numpy as np
import onnx
from onnx import helper

from epforge.base.arrays import Array
from epforge.conformance.arithmetic.registry import LARGEST, Operation, bounds, finite_part
from epforge.conformance.bounds import Bounds
from epforge.conformance.operators.registry import ORT
from epforge.conformance.reference import evaluate
from epforge.models.builder import GraphBuilder

#: A few roundings in float32.
_ROUNDING = 2.0**-21


def _integers(low: Array, high: Array, undefined: Array, dtype: np.dtype[Any]) -> Bounds:
    limits = np.iinfo(dtype)
    least, most = (np.clip(np.where(undefined, 0, x), limits.min, limits.max) for x in (low, high))
    return Bounds(
        np.where(undefined, limits.min, least.astype(dtype)).astype(dtype),
        np.where(undefined, limits.max, most.astype(dtype)).astype(dtype),
    )


@bounds("Cast")
def cast(op: Operation, x: Array) -> Bounds:
    target = helper.tensor_dtype_to_np_dtype(op.attributes["to"])
    if target.kind in "fb":
        # From float64, a value may be rounded to float32 on its way.
        direct, stepwise = x.astype(target), x.astype(np.float32).astype(target)
        other = stepwise if target == np.float16 else direct
        return Bounds(np.asarray(np.minimum(direct, other)), np.asarray(np.maximum(direct, other)))
    # ONNX leaves a value undefined if the integer type cannot hold it, as with NaN.
    whole, limits = np.trunc(x), np.iinfo(target)
    return _integers(whole, whole, ~((whole >= limits.min) & (whole < limits.max + 1.0)), target)


def _along_axis(op: Operation, x: Array, operand: Array) -> Array:
    trailing = x.shape[op.attributes.get("axis", 1) :][1:]
    return operand.reshape(-1, *[1] * len(trailing)) if operand.ndim else operand


def _quantized(steps: Array, zero: Bounds, undefined: Array) -> Bounds:
    near = Bounds.around(steps, _ROUNDING * abs(steps))
    low, high = np.rint(near.low) + zero.low, np.rint(near.high) + zero.high
    # ONNX saturates the infinities, but has no integer for NaN.
    return _integers(low, high, undefined | np.isnan(steps), zero.low.dtype)


@bounds("QuantizeLinear")
def quantize(op: Operation, x: Array, scale: Array, zero: Array | None = None) -> Bounds:
    zero = np.zeros((), np.uint8) if zero is None else _along_axis(op, x, zero)
    return _quantized(x / _along_axis(op, x, scale), Bounds.exactly(zero), np.array(False))


@bounds("DequantizeLinear")
def dequantize(op: Operation, x: Array, scale: Array, zero: Array | None = None) -> Bounds:
    steps = x.astype(float) - (0 if zero is None else _along_axis(op, x, zero))
    return op.near(steps * _along_axis(op, x, scale)).rounded(np.float32)


def _dynamic_bounds(op: Operation, x: Array) -> list[Bounds]:
    low, high = x.min(initial=0), x.max(initial=0)
    scale = np.asarray((high - low) / 255)
    # ONNX's formula then gives a zero point of NaN, for which there is no integer.
    undefined = np.asarray(not 0 < high - low < LARGEST)
    zero = _quantized(-low / scale, Bounds.exactly(np.uint8(0)), undefined)
    return [_quantized(x / scale, zero, undefined), op.near(scale).open(undefined), zero]


bounds("DynamicQuantizeLinear")(_dynamic_bounds)


@bounds(ORT + "DynamicQuantizeMatMul")
def multiply_dynamically(
    op: Operation, x: Array, stored: Array, scale: Array, zero: Array, bias: Array | None = None
) -> Bounds:
    steps, _, middle = _dynamic_bounds(op, x)
    span = x.max(initial=0) - x.min(initial=0)
    low, high = (
        a.astype(float) - b for a, b in ((steps.low, middle.high), (steps.high, middle.low))
    )
    weights = (stored.astype(float) - zero) * scale * span / 255
    offset = np.zeros(()) if bias is None else bias
    doubt = ((high - low) / 2 + op.tolerance * abs(high)) @ abs(weights)
    result = Bounds.around(
        (low + high) / 2 @ weights + offset, doubt + op.tolerance * abs(offset) + 1e-30
    )
    return result.open(not 0 < span < LARGEST / 4 / len(stored))


def _spread(x: Array, axes: list[int], radius: int) -> Array:
    """The greatest value within `radius` of each."""
    for axis in axes * radius:
        source = np.moveaxis(x, axis, 0)
        spread = source.copy()
        np.maximum(spread[1:], source[:-1], out=spread[1:])
        np.maximum(spread[:-1], source[1:], out=spread[:-1])
        x = np.moveaxis(spread, 0, axis)
    return x


@bounds("Resize", "Upsample")
def resize(op: Operation, x: Array, *settings: Array | None) -> Bounds:
    """ORT's CPU provider decides where the samples lie."""

    def sample(mode: bytes, *images: Array) -> list[Array]:
        g = GraphBuilder("resize", opset=op.opset)
        constants = [
            "" if s is None else g.initializer(s.astype(np.float32) if s.dtype == float else s)
            for s in settings
        ]
        attributes = {**op.attributes, "mode": mode}
        if mode != b"cubic":
            attributes.pop("exclude_outside", None)
        y = g.op(op.node.op_type, g.input("x", x.shape), *constants, **attributes)
        model = g.model()
        model.graph.output.append(onnx.ValueInfoProto(name=y))
        runs = evaluate(model, [{"x": image.astype(np.float32)} for image in images])
        return [result.astype(float) for [result] in runs]

    mode = op.attributes.get("mode", b"nearest")
    if mode == b"nearest":
        return Bounds.exactly(sample(mode, x)[0])
    # A sixteenth leaves the reference room for its own sums.
    finite = finite_part(x) / 16
    marks = [] if np.isfinite(x).all() else [np.isnan(x), np.isposinf(x), np.isneginf(x)]
    # A coordinate's rounding moves a little weight to the next pixel, more so far from the origin.
    axes, radius = list(range(2, x.ndim)), 2 if mode == b"cubic" else 1
    reach = [_spread(each, axes, radius) for each in (abs(finite), ~np.isfinite(x))]
    if mode == b"linear":
        size, touched, value, *weights = sample(mode, *reach, finite, *marks)
    else:
        (size, touched), (value, *weights) = sample(b"linear", *reach), sample(mode, finite, *marks)
    share = op.tolerance + _ROUNDING * max(x.shape[2:])
    value, size = 16 * value, 16 * size
    result = Bounds.around(value, share * size + op.underflow * (size > 0))
    result = result.open((touched > 0) | (size > LARGEST / 4))
    if not marks:
        return result
    nan, up, down = (np.where(abs(weight) > 0.01, weight, 0) for weight in weights)
    # Interpolating as a + t * (b - a) makes NaN of an infinity.
    certain = np.where(nan != 0, np.nan, np.sign(up - down) * np.inf)
    known = (nan != 0) | (up != down) & (mode == b"linear")
    low, high = (np.where(known, certain, end) for end in (result.low, result.high))
    return Bounds(low, high, result.nan)
