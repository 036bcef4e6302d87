"""ORT's operators for language models, in NumPy and float64.

Each function takes a node's attributes and its operands, with None for one that is left out.
"""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from epforge.base.arrays import Array

Attributes = Mapping[str, Any]


def group_query_attention(
    attributes: Attributes,
    query: Array,
    key: Array | None,
    value: Array | None,
    past_key: Array | None,
    past_value: Array | None,
    seqlens_k: Array,
    total: Array,
    cos: Array | None = None,
    sin: Array | None = None,
) -> list[Array]:
    """A key that a query cannot see has no effect on it, even if that key or its value is NaN."""
    heads, shared = attributes["num_heads"], attributes["kv_num_heads"]
    batch, new = query.shape[:2]
    joined = np.concatenate([x for x in (query, key, value) if x is not None], -1).astype(float)
    by_head = joined.reshape(batch, new, heads + 2 * shared, -1).swapaxes(1, 2)
    q, k, v = np.split(by_head, [heads, heads + shared], 1)

    positions = new_positions(seqlens_k, total, new)
    if attributes.get("do_rotary"):
        assert cos is not None
        assert sin is not None
        angles = cos[positions][:, None], sin[positions][:, None]
        q, k = (_rotate(x, *angles, attributes.get("rotary_interleaved", 0)) for x in (q, k))
    k, v = (_append(*pair, positions, total.item()) for pair in ((past_key, k), (past_value, v)))

    rows, own = np.arange(k.shape[2]), positions[:, None, None, :, None]
    seen = (rows <= own) & (rows <= seqlens_k.reshape(batch, 1, 1, 1, 1))
    if (window := attributes.get("local_window_size", -1)) >= 0:
        seen &= rows > own - window

    grouped = q.reshape(batch, shared, heads // shared, new, -1)
    scores = grouped @ k[:, :, None].swapaxes(-1, -2)
    scores *= attributes.get("scale") or q.shape[-1] ** -0.5
    if softcap := attributes.get("softcap"):
        scores = softcap * np.tanh(scores / softcap)
    scores = np.where(seen, scores, -np.inf)
    weights = np.exp(scores - scores.max(-1, keepdims=True))
    weights = np.where(seen, weights / weights.sum(-1, keepdims=True), 0)

    is_finite = np.isfinite(v)[:, :, None]
    mixed = weights @ np.where(is_finite, v[:, :, None], 0)
    if not is_finite.all():
        mixed = np.where(1.0 * seen @ ~is_finite > 0, np.nan, mixed)
    return [mixed.reshape(q.shape).swapaxes(1, 2).reshape(batch, new, -1), k, v]


def new_positions(seqlens_k: Array, total: Array, new: int) -> Array:
    """The cache's rows for the new tokens of each batch item. A first prompt starts at row 0."""
    ends = seqlens_k.reshape(-1, 1) + 1
    return np.arange(new) + (np.zeros_like(ends) if total.item() == new else ends - new)


def _rotate(x: Array, cos: Array, sin: Array, interleaved: int) -> Array:
    pairs = cos.shape[-1]
    first = slice(0, 2 * pairs, 2) if interleaved else slice(0, pairs)
    second = slice(1, 2 * pairs, 2) if interleaved else slice(pairs, 2 * pairs)
    turned = x.copy()
    turned[..., first] = x[..., first] * cos - x[..., second] * sin
    turned[..., second] = x[..., second] * cos + x[..., first] * sin
    return turned


def _append(past: Array | None, rows: Array, positions: Array, total: int) -> Array:
    """The past up to the new rows, then those, and then zeros."""
    batch, heads, _, width = rows.shape
    capacity = 0 if past is None else past.shape[2]
    present = np.zeros((batch, heads, max(capacity, total), width))
    if past is not None:
        is_kept = np.arange(capacity) < positions[:, :1]
        present[:, :, :capacity] = np.where(is_kept[:, None, :, None], past, 0)
    present[np.arange(batch)[:, None], :, positions] = rows.swapaxes(1, 2)
    return present


def block_parts(
    attributes: Attributes, data: Array, scales: Array, zero_points: Array | None, length: int
) -> tuple[Array, Array, Array]:
    """The level, the zero point and the scale of the first `length` elements of each row."""
    bits, rows = attributes.get("bits", 4), len(data)

    def unpacked(x: Array) -> Array:
        x = x.reshape(rows, -1)
        if x.dtype == np.uint8 and bits == 4:
            x = np.stack([x & 15, x >> 4], -1).reshape(rows, -1)
        return x.astype(float)

    blocks = np.arange(length) // attributes.get("block_size", 128)
    if zero_points is None:
        zeros = np.full((rows, length), 2.0 ** (bits - 1) if data.dtype == np.uint8 else 0.0)
    else:
        zeros = unpacked(zero_points)[:, blocks]
    return unpacked(data)[:, :length], zeros, unpacked(scales)[:, blocks]


def matmul_nbits(
    attributes: Attributes,
    a: Array,
    b: Array,
    scales: Array,
    zero_points: Array | None = None,
    g_idx: None = None,
    bias: Array | None = None,
) -> list[Array]:
    levels, zeros, steps = block_parts(attributes, b, scales, zero_points, attributes["K"])
    return [a.astype(float) @ ((levels - zeros) * steps).T + (0 if bias is None else bias)]


def gather_block_quantized(
    attributes: Attributes,
    data: Array,
    indices: Array,
    scales: Array,
    zero_points: Array | None = None,
) -> list[Array]:
    """An index outside the table gives zeros."""
    rows, length = data.shape
    if data.dtype == np.uint8:
        length *= 8 // attributes.get("bits", 4)
    levels, zeros, steps = block_parts(attributes, data, scales, zero_points, length)
    is_inside = np.asarray((-rows <= indices) & (indices < rows))
    return [np.where(is_inside[..., None], ((levels - zeros) * steps)[indices % rows], 0)]


DECODER_OPERATORS: dict[str, Callable[..., list[Array]]] = {
    "GatherBlockQuantized": gather_block_quantized,
    "GroupQueryAttention": group_query_attention,
    "MatMulNBits": matmul_nbits,
}
