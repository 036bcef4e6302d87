"""A tagger of tokens, with a bidirectional LSTM and a GRU behind it."""

import numpy as np

from epforge.base.arrays import Feeds
from epforge.models import layers
from epforge.models.builder import GraphBuilder, Network

_VOCABULARY = 50
_WIDTH = 16
_TAGS = 9


def lstm(dtype: str) -> Network:
    g = GraphBuilder("lstm", opset=17, dtype=dtype)
    tokens = g.input("input_ids", ["batch", "length"], np.int64)
    x = g.op("Gather", g.weight(_VOCABULARY, _WIDTH, deviation=1), tokens)
    x = g.op("Transpose", x, perm=[1, 0, 2])
    zeros = g.op("Expand", g.floats(0), layers.shape_of(g, [2, layers.size(g, tokens, 0), _WIDTH]))
    weights = _weights(g, directions=2, gates=4, inputs=_WIDTH)
    x = g.op("LSTM", x, *weights, "", zeros, zeros, direction="bidirectional", hidden_size=_WIDTH)
    x = g.op("Reshape", g.op("Transpose", x, perm=[0, 2, 1, 3]), g.ints([0, 0, -1]))
    weights = _weights(g, directions=1, gates=3, inputs=2 * _WIDTH)
    x = g.op("GRU", x, *weights, hidden_size=_WIDTH, linear_before_reset=1)
    x = g.op("Transpose", g.op("Squeeze", x, g.ints([1])), perm=[1, 0, 2])
    g.output(layers.linear(g, x, _WIDTH, _TAGS), ["batch", "length", _TAGS])

    def feeds(*, batch: int = 1, length: int = 16, seed: int = 0) -> Feeds:
        return {"input_ids": np.random.default_rng(seed).integers(0, _VOCABULARY, (batch, length))}

    return Network(g.model(), feeds)


def _weights(g: GraphBuilder, *, directions: int, gates: int, inputs: int) -> list[str]:
    rows = gates * _WIDTH
    matrices = [g.weight(directions, rows, n, deviation=1.5 * n**-0.5) for n in (inputs, _WIDTH)]
    return [*matrices, g.weight(directions, 2 * rows)]
