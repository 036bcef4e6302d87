"""Operators that choose among values. They are exact, and a NaN among the values wins."""

import functools

import numpy as np

from epforge.base.arrays import Array
from epforge.conformance.arithmetic.registry import LARGEST, Operation, bounds, finite_part
from epforge.conformance.arithmetic.sums import reduced_axes
from epforge.conformance.bounds import Bounds
from epforge.conformance.window_reference import WINDOW_OPERATORS


@bounds("Relu")
def relu(op: Operation, x: Array) -> Bounds:
    return Bounds.exactly(np.maximum(x, 0))


@bounds("Sign")
def sign(op: Operation, x: Array) -> Bounds:
    return Bounds.exactly(np.sign(x))


@bounds("Max", "Min")
def extremum(op: Operation, *operands: Array) -> Bounds:
    choose = np.maximum if op.node.op_type == "Max" else np.minimum
    return Bounds.exactly(functools.reduce(choose, operands))


@bounds("Clip")
def clip(op: Operation, x: Array, low: Array | None = None, high: Array | None = None) -> Bounds:
    def clipped(missing: float) -> Bounds:
        least = op.attributes.get("min", -missing) if low is None else low
        most = op.attributes.get("max", missing) if high is None else high
        # ONNX does not say what a bound of NaN does.
        return Bounds.exactly(np.minimum(np.maximum(x, least), most)).open(
            np.isnan(least) | np.isnan(most)
        )

    # A missing bound is the largest finite number in ONNX's text, and no bound in its reference.
    return Bounds.any_of([clipped(np.inf), clipped(float(np.finfo(op.dtype).max))])


@bounds("ReduceMax", "ReduceMin", "GlobalMaxPool")
def reduce_extremum(op: Operation, x: Array, axes: Array | None = None) -> Bounds:
    sign = -1 if op.node.op_type == "ReduceMin" else 1
    keepdims = bool(op.attributes.get("keepdims", 1))
    greatest = np.max(sign * x, reduced_axes(op, x, axes), keepdims=keepdims, initial=-np.inf)
    return Bounds.exactly(sign * greatest)


@bounds("MaxPool")
def max_pool(op: Operation, x: Array) -> Bounds:
    greatest = WINDOW_OPERATORS["MaxPool"](op.attributes, x)
    # ORT, like cuDNN, starts each window from the lowest finite number.
    return Bounds(greatest, np.maximum(greatest, float(np.finfo(op.dtype).min)))


@bounds("ArgMax", "ArgMin")
def arg_extremum(op: Operation, x: Array) -> Bounds:
    axis, keepdims = op.attributes.get("axis", 0), bool(op.attributes.get("keepdims", 1))
    find = np.argmax if op.node.op_type == "ArgMax" else np.argmin
    last = x.shape[axis] - 1
    if op.attributes.get("select_last_index"):
        index = last - find(np.flip(x, axis), axis, keepdims=keepdims)
    else:
        index = find(x, axis, keepdims=keepdims)
    # ONNX does not say where a NaN ranks, and an index cannot be NaN.
    unordered = np.isnan(x).any(axis, keepdims=keepdims)
    return Bounds(np.where(unordered, 0, index), np.where(unordered, last, index))


@bounds("TopK")
def top(op: Operation, x: Array, k: Array | None = None) -> list[Bounds]:
    axis, count = op.attributes.get("axis", -1), op.attributes["k"] if k is None else k.item()
    order = np.argsort(-x if op.attributes.get("largest", 1) else x, axis, kind="stable")
    order = order.take(range(count), axis)
    # ONNX does not say where a NaN ranks.
    unordered = np.isnan(x).any(axis, keepdims=True)
    last = x.shape[axis] - 1
    return [
        Bounds.exactly(np.take_along_axis(x, order, axis)).open(unordered),
        Bounds(np.where(unordered, 0, order), np.where(unordered, last, order)),
    ]


@bounds("ScatterElements", "ScatterND")
def scatter(op: Operation, x: Array, indices: Array, updates: Array) -> Bounds:
    if op.node.op_type == "ScatterND":
        places = list(np.moveaxis(indices, -1, 0))
    else:
        places = list(np.indices(indices.shape))
        places[op.attributes.get("axis", 0)] = indices

    def merged(merge: np.ufunc, start: Array, terms: Array) -> Array:
        result = start.copy()
        merge.at(result, tuple(places), terms)
        return result

    reduction = op.attributes.get("reduction", b"none").decode()
    if reduction == "none":
        result = x.copy()
        result[tuple(places)] = updates
        return Bounds.exactly(result)
    if reduction in ("max", "min"):
        return Bounds.exactly(merged(np.maximum if reduction == "max" else np.minimum, x, updates))
    if reduction == "add":
        size = merged(np.add, abs(finite_part(x)), abs(finite_part(updates)))
        return op.near(merged(np.add, x, updates), size).open_unless_nan(size > LARGEST)
    # In some order, a partial product may overflow or underflow.
    digits = merged(np.add, *(abs(finite_part(np.log10(abs(each)))) for each in (x, updates)))
    return op.near(merged(np.multiply, x, updates)).open_unless_nan(digits > 37)
