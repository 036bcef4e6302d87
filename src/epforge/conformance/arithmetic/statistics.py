"""Normalisations and softmax. A difference is only as accurate as the values that cancel in it."""

import math

import numpy as np

from epforge.base.arrays import Array
from epforge.conformance.arithmetic.registry import LARGEST, Operation, bounds, finite_part
from epforge.conformance.bounds import Bounds


def _per_channel(x: Array, *operands: Array) -> list[Array]:
    return [operand.reshape(-1, *[1] * (x.ndim - 2)) for operand in operands]


def _affine(
    op: Operation, z: Array, error: Array, peak: Array, scale: Array, bias: Array
) -> Bounds:
    """Bound `z * scale + bias`. `z` may be off by `error`, and came from values up to `peak`."""
    gain, offset = abs(finite_part(scale)), abs(finite_part(bias))
    slack = error * gain + op.tolerance * offset + op.underflow + peak / LARGEST * 4
    overflows = peak * np.maximum(gain, 1) + offset > LARGEST
    # The scale may be applied before the mean is subtracted, which makes inf - inf.
    unsure = np.isinf(scale) & (abs(z) <= error)
    result = Bounds.around(z * scale + bias, slack).or_nan(np.isinf(scale))
    return result.open_unless_nan(overflows).open(unsure)


@bounds("BatchNormalization")
def batch_normalization(op: Operation, x: Array, *operands: Array) -> Bounds:
    scale, bias, mean, variance = _per_channel(x, *operands)
    inverse = 1 / np.sqrt(variance + op.attributes.get("epsilon", 1e-5))
    size = abs(finite_part(x)) + abs(finite_part(mean))
    peak = np.maximum(size, 1) * np.fmax(inverse, 1)
    return _affine(op, (x - mean) * inverse, op.tolerance * size * inverse, peak, scale, bias)


def _normalize(
    op: Operation, x: Array, axes: tuple[int, ...], scale: Array, bias: Array
) -> list[Bounds]:
    """The result, the mean and the inverse of the deviation."""
    terms = math.prod(x.shape[axis] for axis in axes)
    tolerance = op.sum_tolerance(terms)

    def average(values: Array) -> Array:
        return np.asarray(values.sum(axes, keepdims=True) / terms)

    mean, size = average(x), average(abs(x))
    centred = x - mean
    inverse = 1 / np.sqrt(average(centred * centred) + op.attributes.get("epsilon", 1e-5))
    z = centred * inverse
    # The deviation's share of error grows as the mean dwarfs it.
    drift = tolerance * (1 + size * inverse)
    error = tolerance * (abs(x) + size) * inverse + drift * abs(z)
    overflows = average(x * x) * terms > LARGEST / 4
    peak = np.maximum(abs(x) + size, 1) * np.maximum(inverse, 1)
    # A running mean makes inf - inf.
    means = Bounds.around(mean, tolerance * size + op.underflow).or_nan(np.isinf(mean))
    return [
        _affine(op, z, error, peak, scale, bias).open_unless_nan(overflows),
        means.open_unless_nan(average(abs(finite_part(x))) * terms > LARGEST).rounded(np.float32),
        Bounds.around(inverse, drift * inverse).open_unless_nan(overflows).rounded(np.float32),
    ]


@bounds("InstanceNormalization")
def instance_normalization(op: Operation, x: Array, scale: Array, bias: Array) -> Bounds:
    return _normalize(op, x, tuple(range(2, x.ndim)), *_per_channel(x, scale, bias))[0]


@bounds("LayerNormalization")
def layer_normalization(
    op: Operation, x: Array, scale: Array, bias: Array | None = None
) -> list[Bounds]:
    axes = tuple(range(op.attributes.get("axis", -1) % x.ndim, x.ndim))
    return _normalize(op, x, axes, scale, np.zeros(()) if bias is None else bias)


@bounds("LRN")
def local_response(op: Operation, x: Array) -> Bounds:
    size, channels = op.attributes["size"], x.shape[1]
    padded = np.pad(x * x, [(0, 0), ((size - 1) // 2, size // 2), *[(0, 0)] * (x.ndim - 2)])
    squares = np.sum([padded[:, first : first + channels] for first in range(size)], 0)
    base = op.attributes.get("bias", 1) + op.attributes.get("alpha", 1e-4) / size * squares
    gain = base ** -op.attributes.get("beta", 0.75)
    # The gain itself may be too small for float32.
    lost = abs(finite_part(x)) / LARGEST / op.tolerance * 4
    return op.near(x * gain, lost).open_unless_nan(squares > LARGEST)


@bounds("Softmax", "LogSoftmax")
def softmax(op: Operation, x: Array) -> Bounds:
    axis = op.attributes.get("axis", -1 if op.opset >= 13 else 1) % x.ndim
    axes = (axis,) if op.opset >= 13 else tuple(range(axis, x.ndim))
    tolerance = op.sum_tolerance(math.prod(x.shape[each] for each in axes))
    shifted = x - x.max(axes, keepdims=True, initial=-np.inf)
    logarithm = shifted - np.log(np.exp(shifted).sum(axes, keepdims=True))
    if op.node.op_type == "LogSoftmax":
        return Bounds.around(logarithm, tolerance * (1 - logarithm))
    y = np.exp(logarithm)
    # The exponential turns the rounding of its argument into a share of its result.
    share = tolerance - op.tolerance / 8 * finite_part(shifted)
    return Bounds.around(y, share * y + op.underflow)
