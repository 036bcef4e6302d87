"""What every form of the decoder has: its sizes, its weights, its inputs and its outputs."""

import math
import zlib
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from epforge.base.arrays import Array, Feeds
from epforge.models.builder import GraphBuilder, Network, Shape

EPSILON = 1e-5
KINDS = ("key", "value")


@dataclass(frozen=True)
class Sizes:
    layers: int = 2
    heads: int = 4
    kv_heads: int = 2
    #: ORT's GroupQueryAttention rotates only a multiple of 16.
    head_size: int = 16
    #: The width inside the gated block.
    intermediate: int = 96
    vocabulary: int = 200
    #: The rows of the rotary tables, and so the most tokens that genai's form takes.
    positions: int = 2304
    #: For the weights.
    seed: int = 0

    @property
    def width(self) -> int:
        return self.heads * self.head_size


class DecoderGraph:
    """A weight depends only on its name, so that every form has the same ones."""

    def __init__(self, name: str, opset: int, dtype: str, sizes: Sizes) -> None:
        self.g = GraphBuilder(name, opset=opset, dtype=dtype)
        self.sizes = sizes

    def _normal(self, name: str, *shape: int) -> Array:
        random = np.random.default_rng([self.sizes.seed, zlib.crc32(name.encode())])
        return random.normal(size=shape)

    def constant(self, values: Array) -> str:
        return self.g.initializer(values.astype(self.g.dtype))

    def matrix(self, name: str, inputs: int, outputs: int) -> Array:
        return self._normal(name, inputs, outputs) / math.sqrt(inputs)

    def projections(self, layer: int) -> list[Array]:
        """For the queries, the keys and the values."""
        s = self.sizes
        heads = {"q": s.heads, "k": s.kv_heads, "v": s.kv_heads}
        return [self.matrix(f"{layer}.{n}", s.width, heads[n] * s.head_size) for n in heads]

    def vocabulary(self) -> Array:
        """The last product's weights, which are the embedding too."""
        return self.matrix("vocabulary", self.sizes.width, self.sizes.vocabulary)

    def gain(self, name: str) -> str:
        return self.constant(1 + 0.1 * self._normal(name, self.sizes.width))

    def frequencies(self) -> Array:
        return np.asarray(1e4 ** (-np.arange(0, self.sizes.head_size, 2) / self.sizes.head_size))

    def product(self, x: str, weights: Array) -> str:
        return self.g.op("MatMul", x, self.constant(weights))

    def gated_block(self, x: str, layer: int) -> str:
        g, outer, inner = self.g, self.sizes.width, self.sizes.intermediate
        gate = self.product(x, self.matrix(f"{layer}.gate", outer, inner))
        up = self.product(x, self.matrix(f"{layer}.up", outer, inner))
        gated = g.op("Mul", g.op("Mul", gate, g.op("Sigmoid", gate)), up)
        return self.product(gated, self.matrix(f"{layer}.down", inner, outer))

    def past_inputs(self, head_size: int | str) -> list[list[str]]:
        shape: Shape = ["batch_size", self.sizes.kv_heads, "past_sequence_length", head_size]
        return [
            [self.g.input(f"past_key_values.{layer}.{kind}", shape) for kind in KINDS]
            for layer in range(self.sizes.layers)
        ]

    def finish(
        self, logits: str, presents: list[list[str]], total: str, head_size: int | str
    ) -> Network:
        """`total` names the length of the presents."""
        g, s = self.g, self.sizes
        names = {logits: "logits"}
        g.output("logits", ["batch_size", "sequence_length", s.vocabulary])
        for layer, pair in enumerate(presents):
            for kind, tensor in zip(KINDS, pair, strict=True):
                names[tensor] = f"present.{layer}.{kind}"
                g.output(names[tensor], ["batch_size", s.kv_heads, total, head_size])
        model = g.model()
        for node in model.graph.node:
            node.input[:] = _renamed(list(node.input), names)
            node.output[:] = _renamed(list(node.output), names)

        def feeds(*, batch: int = 1, length: int = 16, seed: int = 0) -> Feeds:
            random = np.random.default_rng(seed)
            tokens = {
                "input_ids": random.integers(s.vocabulary, size=(batch, 1)),
                "attention_mask": np.ones((batch, length + 1), np.int64),
                "position_ids": np.full((batch, 1), length),
            }
            past = (batch, s.kv_heads, length, s.head_size)
            return {
                name: tokens[name] if name in tokens else random.normal(size=past).astype(g.dtype)
                for name in (each.name for each in model.graph.input)
            }

        return Network(model, feeds)


def _renamed(tensors: list[str], names: Mapping[str, str]) -> list[str]:
    return [names.get(tensor, tensor) for tensor in tensors]
