"""BERT-base with seeded weights, so that a host without a network has a transformer to time.

Its weights have the names of a Hugging Face export, by which `torch_models` finds them.
"""

import math

import numpy as np
import onnx

from epforge.models import layers
from epforge.models.builder import GraphBuilder, element_type

HEADS = 12
EPSILON = 1e-12

_VOCABULARY, _POSITIONS = 30522, 512


def bert(width: int = 768, depth: int = 12) -> onnx.ModelProto:
    writer = _Writer(width)
    g = writer.g
    tokens, mask, segments = (
        g.input(name, ["batch", "length"], np.int64)
        for name in ("input_ids", "attention_mask", "token_type_ids")
    )
    mask = layers.unsqueeze(g, layers.unsqueeze(g, mask, 1), 2)
    mask = g.op("Sub", g.floats(1), g.op("Cast", mask, to=element_type(g.dtype)))
    mask = g.op("Mul", mask, g.floats(-10000))

    x = writer.embeddings(tokens, segments)
    for number in range(depth):
        x = writer.layer(x, mask, f"encoder.layer.{number}")
    g.output(x, ["batch", "length", width])
    return writer.model()


class _Writer:
    def __init__(self, width: int) -> None:
        self.g = GraphBuilder("bert", opset=17)
        self._width = width
        #: From the builder's names of weights to the export's.
        self._names: dict[str, str] = {}

    def embeddings(self, tokens: str, segments: str) -> str:
        g = self.g
        places = g.initializer(np.arange(_POSITIONS, dtype=np.int64)[np.newaxis])
        self._names[places] = "embeddings.position_ids"
        positions = layers.narrow(g, places, 1, 0, layers.size(g, tokens, 1))
        words = self._embed(tokens, _VOCABULARY, "word")
        x = g.op("Add", words, self._embed(segments, 2, "token_type"))
        return self._norm(x, self._embed(positions, _POSITIONS, "position"), "embeddings")

    def layer(self, x: str, mask: str, name: str) -> str:
        g, width = self.g, self._width
        query = self._heads(x, f"{name}.attention.self.query", [0, 2, 1, 3])
        key = self._heads(x, f"{name}.attention.self.key", [0, 2, 3, 1])
        value = self._heads(x, f"{name}.attention.self.value", [0, 2, 1, 3])
        scores = g.op("Div", g.op("MatMul", query, key), g.floats(math.sqrt(width // HEADS)))
        weights = g.op("Softmax", g.op("Add", scores, mask), axis=-1)
        y = g.op("Transpose", g.op("MatMul", weights, value), perm=[0, 2, 1, 3])
        y = layers.view(g, y, layers.size(g, y, 0), layers.size(g, y, 1), width)
        y = self._linear(y, width, width, f"{name}.attention.output.dense")
        x = self._norm(y, x, f"{name}.attention.output")
        y = layers.gelu(g, self._linear(x, width, 4 * width, f"{name}.intermediate.dense"))
        y = self._linear(y, 4 * width, width, f"{name}.output.dense")
        return self._norm(y, x, f"{name}.output")

    def model(self) -> onnx.ModelProto:
        model = self.g.model()
        for weight in model.graph.initializer:
            weight.name = self._names.get(weight.name, weight.name)
        for node in model.graph.node:
            node.input[:] = [self._names.get(name, name) for name in node.input]
        return model

    def _weight(self, name: str, *shape: int, mean: float = 0, deviation: float = 0.02) -> str:
        weight = self.g.weight(*shape, mean=mean, deviation=deviation)
        self._names[weight] = name
        return weight

    def _embed(self, indices: str, count: int, name: str) -> str:
        table = self._weight(f"embeddings.{name}_embeddings.weight", count, self._width)
        return self.g.op("Gather", table, indices)

    def _linear(self, x: str, inputs: int, outputs: int, name: str) -> str:
        # At full gain, twelve layers would make all tokens alike.
        matrix = self.g.weight(inputs, outputs, deviation=0.6 * inputs**-0.5)
        product = self.g.op("MatMul", x, matrix)
        return self.g.op("Add", self._weight(f"{name}.bias", outputs), product)

    def _heads(self, x: str, name: str, order: list[int]) -> str:
        g, width = self.g, self._width
        x = self._linear(x, width, width, name)
        x = layers.view(g, x, layers.size(g, x, 0), layers.size(g, x, 1), HEADS, width // HEADS)
        return g.op("Transpose", x, perm=order)

    def _norm(self, x: str, residual: str, name: str) -> str:
        scale = self._weight(f"{name}.LayerNorm.weight", self._width, mean=1)
        bias = self._weight(f"{name}.LayerNorm.bias", self._width)
        total = self.g.op("Add", x, residual)
        return self.g.op("LayerNormalization", total, scale, bias, axis=-1, epsilon=EPSILON)
