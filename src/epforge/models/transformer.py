"""Transformers, with the shape arithmetic that a dynamic batch and length leave in an export."""

import math

import numpy as np
from onnx import numpy_helper

from epforge.base.arrays import Feeds
from epforge.models import layers
from epforge.models.builder import GraphBuilder, Network, element_type

_WIDTH = 48
_HEADS = 4
_HEAD_WIDTH = _WIDTH // _HEADS
_DEPTH = 2
_VOCABULARY = 200
_POSITIONS = 128


def bert(dtype: str) -> Network:
    """Opset 11, so LayerNorm and GELU are spelt out. It takes up to 128 tokens."""
    g = GraphBuilder("bert", opset=11, dtype=dtype)
    tokens, mask, segments = (
        g.input(name, ["batch", "length"], np.int64)
        for name in ("input_ids", "attention_mask", "token_type_ids")
    )
    mask = g.op(
        "Cast", layers.unsqueeze(g, layers.unsqueeze(g, mask, 1), 2), to=element_type(dtype)
    )
    mask = g.op("Mul", g.op("Sub", g.floats(1), mask), g.floats(-10000))

    all_positions = g.initializer(np.arange(_POSITIONS, dtype=np.int64)[np.newaxis])
    positions = layers.narrow(g, all_positions, 1, 0, layers.size(g, tokens, 1))
    x = g.op("Add", _embed(g, tokens, _VOCABULARY), _embed(g, segments, 2))
    x = layers.layer_norm(g, g.op("Add", x, _embed(g, positions, _POSITIONS)), _WIDTH)

    for _ in range(_DEPTH):
        query, key, value = (_split_heads(g, layers.linear(g, x, _WIDTH, _WIDTH)) for _ in range(3))
        attended = _attend(
            g,
            g.op("Transpose", query, perm=[0, 2, 1, 3]),
            g.op("Transpose", key, perm=[0, 2, 3, 1]),
            g.op("Transpose", value, perm=[0, 2, 1, 3]),
            mask,
        )
        x = layers.layer_norm(g, g.op("Add", attended, x), _WIDTH)
        x = layers.layer_norm(g, g.op("Add", _feed_forward(g, x), x), _WIDTH)

    g.output(x, ["batch", "length", _WIDTH])
    first = g.op("Gather", x, g.ints(0), axis=1)
    g.output(g.op("Tanh", layers.gemm(g, first, _WIDTH, _WIDTH)), ["batch", _WIDTH])
    return Network(g.model(), token_feeds)


def distilbert(dtype: str) -> Network:
    """Opset 18, with the mask, the embeddings and the attention that PyTorch 2.13 exports."""
    g = GraphBuilder("distilbert", opset=18, dtype=dtype)
    tokens, mask, segments = (
        g.input(name, ["batch", "length"], np.int64)
        for name in ("input_ids", "attention_mask", "token_type_ids")
    )
    batch, length = layers.size(g, tokens, 0), layers.size(g, tokens, 1)
    positions = layers.unsqueeze(g, g.op("Range", g.ints(0), length, g.ints(1)), 0)
    places = g.op("Expand", positions, g.op("Shape", tokens))
    segments = g.op("GatherElements", segments, places, axis=1)
    x = g.op("Add", _embed(g, tokens, _VOCABULARY), _embed(g, segments, 2))
    x = layers.layer_norm(g, g.op("Add", x, _embed(g, positions, _POSITIONS)), _WIDTH)

    # `mask[sequence, key]`, for every query.
    sequences = layers.view(g, g.op("Range", g.ints(0), batch, g.ints(1)), -1, 1, 1, 1)
    pairs = layers.shape_of(g, [batch, 1, length, length])
    parts = (
        layers.unsqueeze(g, g.op("Expand", each, pairs), -1) for each in (sequences, positions)
    )
    seen = g.op("Cast", mask, to=element_type(bool))
    seen = g.op("GatherND", seen, g.op("Concat", *parts, axis=-1))
    bias = g.op("Where", seen, g.floats(0), g.floats(-np.inf))

    for _ in range(_DEPTH):
        query, key, value = (
            g.op("Transpose", _split_heads(g, layers.linear(g, x, _WIDTH, _WIDTH)), perm=order)
            for order in ([0, 2, 1, 3], [0, 2, 3, 1], [0, 2, 1, 3])
        )
        root = g.floats(_HEAD_WIDTH**-0.25)
        scores = g.op("MatMul", g.op("Mul", query, root), g.op("Mul", key, root))
        weights = g.op("Softmax", g.op("Add", scores, bias), axis=-1)
        weights = g.op("Where", g.op("IsNaN", weights), g.floats(0), weights)
        x = layers.layer_norm(g, g.op("Add", _mix(g, weights, value), x), _WIDTH)
        x = layers.layer_norm(g, g.op("Add", _feed_forward(g, x), x), _WIDTH)

    g.output(x, ["batch", "length", _WIDTH])
    return Network(g.model(), token_feeds)


def token_feeds(*, batch: int = 1, length: int = 16, seed: int = 0) -> Feeds:
    """Sequences of unequal length, padded as a tokenizer pads them."""
    random = np.random.default_rng(seed)
    lengths = random.integers(1, length + 1, (batch, 1))
    lengths[0] = length
    mask = (np.arange(length) < lengths).astype(np.int64)
    return {
        "input_ids": random.integers(1, _VOCABULARY, (batch, length)) * mask,
        "attention_mask": mask,
        "token_type_ids": (np.arange(length) > lengths // 2) * mask,
    }


def vit(dtype: str) -> Network:
    """Opset 17, with LayerNormalization as one node and a joint query, key and value product."""
    side, patch, classes = 32, 8, 10
    g = GraphBuilder("vit", opset=17, dtype=dtype)
    x = layers.conv(g, layers.image_input(g, side), (3, _WIDTH), patch, stride=patch, pad=0, gain=1)
    flat = g.op("Concat", layers.narrow(g, g.op("Shape", x), 0, 0, 2), g.ints([-1]), axis=0)
    x = g.op("Transpose", g.op("Reshape", x, flat), perm=[0, 2, 1])
    x = g.op("Concat", _class_token(g, layers.size(g, x, 0)), x, axis=1)
    x = g.op("Add", x, g.weight(1, (side // patch) ** 2 + 1, _WIDTH))

    for _ in range(_DEPTH):
        y = layers.layer_norm(g, x, _WIDTH)
        batch, length = layers.size(g, y, 0), layers.size(g, y, 1)
        y = layers.linear(g, y, _WIDTH, 3 * _WIDTH)
        y = layers.view(g, y, batch, length, 3, _HEADS, _HEAD_WIDTH)
        y = g.op("Transpose", y, perm=[2, 0, 3, 1, 4])
        parts = g.multi_op("Split", 3, y, g.ints([1, 1, 1]), axis=0)
        query, key, value = (g.op("Squeeze", part, g.ints([0])) for part in parts)
        x = g.op("Add", x, _attend(g, query, g.op("Transpose", key, perm=[0, 1, 3, 2]), value))
        x = g.op("Add", x, _feed_forward(g, layers.layer_norm(g, x, _WIDTH)))

    first = g.op("Gather", layers.layer_norm(g, x, _WIDTH), g.ints(0), axis=1)
    g.output(layers.gemm(g, first, _WIDTH, classes), ["batch", classes])
    return layers.image_network(g, side)


def _class_token(g: GraphBuilder, batch: str) -> str:
    """`token.expand(batch, -1, -1)`. The export replaces each -1 with 1 at run time."""
    shape = g.op("Reshape", layers.shape_of(g, [batch, -1, -1]), g.ints([-1]))
    one = numpy_helper.from_array(np.ones(1, np.int64))
    ones = g.op("ConstantOfShape", g.op("Shape", shape), value=one)
    kept = g.op("Equal", shape, g.op("Mul", ones, g.ints(-1)))
    return g.op("Expand", g.weight(1, 1, _WIDTH), g.op("Where", kept, ones, shape))


def _embed(g: GraphBuilder, indices: str, count: int) -> str:
    return g.op("Gather", g.weight(count, _WIDTH, deviation=0.5), indices)


def _split_heads(g: GraphBuilder, x: str) -> str:
    return layers.view(g, x, layers.size(g, x, 0), layers.size(g, x, 1), _HEADS, _HEAD_WIDTH)


def _attend(g: GraphBuilder, query: str, key: str, value: str, mask: str = "") -> str:
    scores = g.op("Div", g.op("MatMul", query, key), g.floats(math.sqrt(_HEAD_WIDTH)))
    if mask:
        scores = g.op("Add", scores, mask)
    return _mix(g, g.op("Softmax", scores, axis=3), value)


def _mix(g: GraphBuilder, weights: str, value: str) -> str:
    x = g.op("Transpose", g.op("MatMul", weights, value), perm=[0, 2, 1, 3])
    x = layers.view(g, x, layers.size(g, x, 0), layers.size(g, x, 1), _WIDTH)
    return layers.linear(g, x, _WIDTH, _WIDTH)


def _feed_forward(g: GraphBuilder, x: str) -> str:
    hidden = layers.gelu(g, layers.linear(g, x, _WIDTH, 4 * _WIDTH))
    return layers.linear(g, hidden, 4 * _WIDTH, _WIDTH)
