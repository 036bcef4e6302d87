"""Attention and rotary embedding, in ONNX's forms and in ORT's own."""

from typing import Any

import numpy as np

from epforge.base.arrays import Array
from epforge.conformance.draw import Draw, Node, Setting
from epforge.conformance.operators.registry import ORT, generates


def _joined(d: Draw, batch: int, heads: int, length: int, width: int) -> Array:
    return d.values([batch, length, heads * width])


@generates("Attention", cases=80)
def attention(d: Draw) -> Node:
    shared = d.extent("heads", d.integer(1, 2))
    heads = shared * d.pick(1, 1, 2)
    width, value_width = (d.extent(name, d.integer(1, 8)) for name in ("width", "values"))
    batch, queries, keys = d.dim(1, 2), d.dim(1), d.dim(1)
    past = d.dim(1, 3) if d.chance(0.3) else 0
    shapes = [(heads, queries, width), (shared, keys, width), (shared, keys, value_width)]
    is_joined = d.chance()
    operands = [
        _joined(d, batch, *each) if is_joined else d.values([batch, *each]) for each in shapes
    ]

    mask_shape = [*d.broadcast_to([batch, heads])[-d.integer(0, 2) :], queries, past + keys]
    kind = d.pick(None, "bool", "float")
    mask = d.data.random(mask_shape) < 0.6 if kind == "bool" else d.values(mask_shape)
    has_lengths = d.opset >= 24 and not past and d.chance(0.3)
    return Node(
        *operands,
        mask if kind else None,
        *(d.values([batch, shared, past, each]) if past else None for each in (width, value_width)),
        d.data.integers(1, keys + 1, [batch]) if has_lengths else None,
        outputs=3 if past else 1,
        q_num_heads=heads if is_joined else None,
        kv_num_heads=shared if is_joined else None,
        is_causal=d.pick(None, 1),
        scale=d.pick(None, None, 0.5 * width**-0.5),
        softcap=d.pick(None, None, None, 1.5),
    )


def _padding(d: Draw, batch: int, queries: int, keys: int) -> Array | None:
    form = d.pick(None, "lengths", "keys", "pairs")
    if form == "lengths":
        return np.asarray(d.data.integers(1, keys + 1, batch), np.int32)
    shape = [batch, keys] if form == "keys" else [batch, queries, keys]
    mask = np.asarray(d.data.random(shape) < 0.6, np.int32)
    # Beside the penalty, float32 keeps only three digits of the scores of a row that hides all.
    mask[..., 0] = 1
    return mask if form else None


def _addend(d: Draw, batch: int, heads: int, queries: int, keys: int) -> Array | None:
    shape = [d.pick(1, batch), d.pick(1, heads), queries, keys]
    return d.values(shape) if d.chance(0.3) else None


@generates(ORT + "Attention", cases=50)
def projecting_attention(d: Draw) -> Node:
    heads, width, features = d.integer(1, 3), d.integer(1, 6), d.extent("features", d.integer(1, 9))
    # Its scores grow with the square of the length, so that is never stretched.
    batch, length = d.dim(1, 3), d.sizes.randint(2, 5)
    past = d.dim(1, 3) if d.chance(0.3) else 0
    sizes = [heads * width] * 2 + [heads * (width if past else d.pick(width, width + 1))]
    return Node(
        d.values([batch, length, features]),
        d.values([features, sum(sizes)], features**-0.5),
        d.values([sum(sizes)], 0.5),
        _padding(d, batch, length, past + length),
        d.values([2, batch, heads, past, width]) if past else None,
        None if past else _addend(d, batch, heads, length, length),
        outputs=2 if past else 1,
        num_heads=heads,
        qkv_hidden_sizes=sizes if sizes[0] != sizes[2] else None,
        unidirectional=d.pick(None, 1),
        scale=d.pick(None, 0.3),
        mask_filter_value=d.pick(None, -3.0),
    )


@generates(ORT + "MultiHeadAttention", cases=50)
def multi_head_attention(d: Draw) -> Node:
    heads, width = d.extent("heads", d.integer(1, 3)), d.extent("width", d.integer(1, 6))
    is_causal = d.chance(0.3)
    batch, queries = d.dim(1, 3), d.sizes.randint(1, 5) if is_causal else d.dim(1)
    keys = queries + d.sizes.randint(0, 2) if is_causal else d.dim(1)
    past = d.dim(1, 3) if d.chance(0.3) else 0
    is_split = not past and d.chance(0.2)
    shape = (batch, heads, keys, width)
    return Node(
        _joined(d, batch, heads, queries, width),
        *(d.values(shape) if is_split else _joined(d, *shape) for _ in range(2)),
        d.values([3 * heads * width], 0.5) if d.chance() else None,
        _padding(d, batch, queries, past + keys),
        _addend(d, batch, heads, queries, past + keys),
        *(d.values([batch, heads, past, width]) if past else None for _ in range(2)),
        outputs=3 if past else 1,
        num_heads=heads,
        unidirectional=1 if is_causal else None,
        scale=d.pick(None, 0.5 * width**-0.5),
    )


def _rotated(d: Draw) -> tuple[Array, list[int], int, dict[str, Any]]:
    """The input, its batch and length, how many pairs turn, and the attributes."""
    heads, pairs = d.extent("heads", d.integer(1, 3)), d.extent("pairs", d.integer(1, 4))
    batch, length, rest = d.dim(1, 3), d.dim(1), d.pick(0, 0, 2)
    shape = (batch, heads, length, 2 * pairs + rest)
    is_joined = d.chance()
    attributes = {
        "num_heads": heads if is_joined or rest else None,
        "rotary_embedding_dim": 2 * pairs if rest else None,
        "interleaved": d.pick(None, 0, 1),
    }
    return _joined(d, *shape) if is_joined else d.values(shape), [batch, length], pairs, attributes


@generates("RotaryEmbedding", cases=30)
def rotary_embedding(d: Draw) -> Node:
    x, tokens, pairs, attributes = _rotated(d)
    rows = [max(tokens[1], 5)] if d.chance() else tokens
    positions = None if rows is tokens else d.data.integers(0, rows[0], tokens)
    return Node(x, d.values([*rows, pairs]), d.values([*rows, pairs]), positions, **attributes)


@generates(ORT + "RotaryEmbedding", cases=30)
def rotary_embedding_of_ort(d: Draw) -> Node:
    x, tokens, pairs, attributes = _rotated(d)
    rows = max(tokens[1], 5) + 1
    first = Setting(np.array([d.settings.randint(0, 1)]))
    positions = first if d.chance(0.3) else d.data.integers(0, rows, tokens)
    return Node(x, positions, d.values([rows, pairs]), d.values([rows, pairs]), **attributes)
