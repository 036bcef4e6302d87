"""A decoder as onnxruntime-genai's builder writes it, in ORT's own operators."""

import math

import numpy as np
from onnx import helper

from epforge.base.arrays import Array
from epforge.models import layers
from epforge.models.builder import Network, Shape, element_type
from epforge.models.decoders.shared import EPSILON, DecoderGraph, Sizes

_ORT = "com.microsoft:"
_BLOCK = 32


class GenaiGraph(DecoderGraph):
    def __init__(
        self,
        dtype: str,
        sizes: Sizes,
        bits: int | None,
        accuracy_level: int,
        packed_qkv: bool,
        static_head_size: bool,
    ) -> None:
        if bits not in (None, 4, 8) or (bits and sizes.width % _BLOCK):
            raise ValueError(f"Give bits of 4 or 8, and a width that is a multiple of {_BLOCK}.")
        super().__init__("decoder", 22, dtype, sizes)
        self._bits = bits
        self._accuracy_level = accuracy_level
        self._packed_qkv = packed_qkv
        self._head_size = sizes.head_size if static_head_size else "kv_cache_dim"

    def network(self) -> Network:
        g, s = self.g, self.sizes
        tokens = g.input("input_ids", ["batch_size", "sequence_length"], np.int64)
        mask = g.input("attention_mask", ["batch_size", "total_sequence_length"], np.int64)
        pasts = self.past_inputs(self._head_size)
        lengths = layers.lengths_from_mask(g, mask)
        angles = np.outer(np.arange(s.positions), self.frequencies())
        tables = [self.constant(np.cos(angles)), self.constant(np.sin(angles))]

        vocabulary = self._stored(self.vocabulary())
        residual = self._embed(tokens, vocabulary)
        gain = self.gain("0.input")
        x = g.op(
            "SimplifiedLayerNormalization", residual, gain, epsilon=EPSILON, axis=-1, stash_type=1
        )
        presents, described = [], []
        for layer, past in enumerate(pasts):
            attended, *present = self._attend(x, layer, *past, *lengths, *tables)
            presents.append(present)
            described.append(attended)
            x = self.product(attended, self.matrix(f"{layer}.o", s.width, s.width))
            x, residual = self._add_and_normalise(residual, x, f"{layer}.attended")
            x = self.gated_block(x, layer)
            x, residual = self._add_and_normalise(residual, x, f"{layer + 1}.input")
        logits = self._multiply(x, vocabulary, s.width, s.vocabulary)

        network = self.finish(logits, presents, "total_sequence_length", self._head_size)
        for node in network.model.graph.node:
            if node.op_type == "SkipSimplifiedLayerNormalization":
                # Only the sum is read of the optional outputs, and the last layer's is not.
                first, *_, total = node.output
                node.output[:] = [first] if total == residual else [first, "", "", total]
        shape: Shape = ["batch_size", "sequence_length", s.width]
        network.model.graph.value_info.extend(
            helper.make_tensor_value_info(name, element_type(g.dtype), shape) for name in described
        )
        return network

    def product(self, x: str, weights: Array) -> str:
        return self._multiply(x, self._stored(weights), *weights.shape)

    def _stored(self, weights: Array) -> list[str]:
        """The matrix, or else its levels and its scales."""
        if not self._bits:
            return [self.constant(weights)]
        inputs, outputs = weights.shape
        padded = np.pad(weights.T, [(0, 0), (0, -inputs % _BLOCK)])
        blocks = padded.reshape(outputs, math.ceil(inputs / _BLOCK), _BLOCK)
        middle = 2 ** (self._bits - 1)
        # The greatest value of a block gets level 0, so about half of the scales are negative.
        scales = np.take_along_axis(blocks, abs(blocks).argmax(-1, keepdims=True), -1) / -middle
        levels = (np.round(blocks / scales) + middle).clip(0, 2 * middle - 1).astype(np.uint8)
        if self._bits == 4:
            levels = levels[..., ::2] | levels[..., 1::2] << 4
        return [self.g.initializer(levels), self.constant(scales[..., 0])]

    def _multiply(self, x: str, stored: list[str], inputs: int, outputs: int) -> str:
        if not self._bits:
            return self.g.op("MatMul", x, *stored)
        return self.g.op(
            _ORT + "MatMulNBits",
            x,
            *stored,
            K=inputs,
            N=outputs,
            accuracy_level=self._accuracy_level,
            bits=self._bits,
            block_size=_BLOCK,
        )

    def _embed(self, tokens: str, stored: list[str]) -> str:
        g, s = self.g, self.sizes
        if not self._bits:
            return g.op("Gather", g.op("Transpose", *stored, perm=[1, 0]), tokens)
        levels, scales = stored
        return g.op(
            _ORT + "GatherBlockQuantized",
            g.op("Reshape", levels, g.ints([s.vocabulary, s.width * self._bits // 8])),
            tokens,
            scales,
            bits=self._bits,
            block_size=_BLOCK,
            gather_axis=0,
            quantize_axis=1,
        )

    def _attend(self, x: str, layer: int, *others: str) -> list[str]:
        weights = self.projections(layer)
        if self._packed_qkv:
            operands = [self.product(x, np.concatenate(weights, 1)), "", ""]
        else:
            operands = [self.product(x, each) for each in weights]
        return self.g.multi_op(
            _ORT + "GroupQueryAttention",
            3,
            *operands,
            *others,
            # The builder spells out three more operands as absent.
            *[""] * 3,
            num_heads=self.sizes.heads,
            kv_num_heads=self.sizes.kv_heads,
            scale=self.sizes.head_size**-0.5,
            local_window_size=-1,
            softcap=0.0,
            do_rotary=1,
            rotary_interleaved=0,
        )

    def _add_and_normalise(self, residual: str, x: str, name: str) -> tuple[str, str]:
        normalised, *_, total = self.g.multi_op(
            _ORT + "SkipSimplifiedLayerNormalization",
            4,
            residual,
            x,
            self.gain(name),
            epsilon=EPSILON,
        )
        return normalised, total
