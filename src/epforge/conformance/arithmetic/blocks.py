"""Operators whose weights are quantised in blocks."""

import numpy as np

from epforge.base.arrays import Array
from epforge.conformance.arithmetic.registry import LARGEST, Operation, bounds, finite_part
from epforge.conformance.bounds import Bounds
from epforge.conformance.decoder_reference import block_parts, gather_block_quantized, matmul_nbits
from epforge.conformance.operators.blocks import GATHER_BLOCKS, MATMUL_NBITS

#: The `accuracy_level` that lets a provider round the activations to int8.
_INT8 = 4
#: A few roundings of float32.
_CANCELLATION = 2.0**-21


@bounds(GATHER_BLOCKS)
def lookup(op: Operation, *operands: Array) -> Bounds:
    [rows] = gather_block_quantized(op.attributes, *operands)
    return op.near(rows)


@bounds(MATMUL_NBITS)
def product(
    op: Operation,
    a: Array,
    b: Array,
    scales: Array,
    zero_points: Array | None = None,
    g_idx: None = None,
    bias: Array | None = None,
) -> Bounds:
    [value] = matmul_nbits(op.attributes, a, b, scales, zero_points, g_idx, bias)
    depth, span = a.shape[-1], 2.0 ** op.attributes["bits"]
    levels, zeros, steps = block_parts(op.attributes, b, scales, zero_points, depth)
    weights = (levels - zeros) * steps
    sizes, weight_sizes = abs(finite_part(a)), abs(finite_part(weights)).T
    uncentred = finite_part((span + abs(zeros)) * abs(steps)).T

    terms = sizes @ weight_sizes + (0 if bias is None else abs(finite_part(bias)))
    # A dequantised weight may be rounded to the model's type, and so underflow.
    slack = op.sum_tolerance(depth) * terms + op.underflow * (1 + sizes.sum(-1, keepdims=True))
    rounds_to_int8 = op.attributes.get("accuracy_level") == _INT8
    if rounds_to_int8:
        slack += _int8_error(sizes, max(32, op.attributes["block_size"])) @ weight_sizes
        # The product of two scales may underflow before it meets the sum of integers.
        slack += float(np.finfo(np.float32).smallest_normal) * 127 * span * depth
    if rounds_to_int8 or (zero_points is not None and zero_points.dtype.kind == "f"):
        # The zero points' share may be subtracted at the end.
        slack += _CANCELLATION * sizes @ uncentred

    # Scales may be applied before or after a sum, and either order may overflow.
    is_unsure = sizes @ np.maximum(uncentred, span) > LARGEST / 4
    is_unsure |= ~(abs(weights) <= float(np.finfo(op.dtype).max)).all(-1)
    if rounds_to_int8:
        is_unsure |= np.isinf(a).any(-1, keepdims=True)
    meets_nan = np.isnan(a).any(-1, keepdims=True) | (np.isnan(steps) | np.isnan(zeros)).any(-1)
    return Bounds.around(value, slack).open(is_unsure & ~meets_nan)


def _int8_error(sizes: Array, block: int) -> Array:
    """How far each activation moves when the greatest of its block becomes 127."""
    depth = sizes.shape[-1]
    greatest = np.maximum.reduceat(sizes, np.arange(0, depth, block), -1)
    return np.asarray(np.minimum(sizes, greatest[..., np.arange(depth) // block] / 254))
