"""A decoder as optimum exports Llama, with the shape arithmetic that tracing leaves."""

import numpy as np
from numpy.typing import DTypeLike
from onnx import numpy_helper

from epforge.models.builder import Network, element_type
from epforge.models.decoders.shared import EPSILON, DecoderGraph, Sizes
from epforge.models.layers import narrow, shape_of, size, unsqueeze, view

_TOTAL = "past_sequence_length + sequence_length"
_END = np.iinfo(np.int64).max


class OptimumGraph(DecoderGraph):
    def __init__(self, dtype: str, sizes: Sizes) -> None:
        super().__init__("optimum_decoder", 18, dtype, sizes)

    def network(self) -> Network:
        g, s = self.g, self.sizes
        tokens = g.input("input_ids", ["batch_size", "sequence_length"], np.int64)
        padding = g.input("attention_mask", ["batch_size", _TOTAL], np.int64)
        positions = g.input("position_ids", ["batch_size", "sequence_length"], np.int64)
        pasts = self.past_inputs(s.head_size)

        x = g.op("Gather", self.constant(self.vocabulary().T), tokens)
        mask = self._causal_mask(x, padding, pasts[0][0])
        angles = self._angles(positions)
        presents = []
        for layer, past in enumerate(pasts):
            normalised = self._normalise(x, f"{layer}.input")
            attended, *present = self._attend(normalised, layer, past, mask, angles)
            presents.append(present)
            x = g.op("Add", x, attended)
            x = g.op("Add", x, self.gated_block(self._normalise(x, f"{layer}.attended"), layer))
        logits = self.product(self._normalise(x, f"{s.layers}.input"), self.vocabulary())
        return self.finish(logits, presents, _TOTAL, s.head_size)

    def _cast(self, x: str, dtype: DTypeLike) -> str:
        return self.g.op("Cast", x, to=element_type(dtype))

    def _single(self, value: float) -> str:
        """Norms and angles are computed in float32, whatever the model's type."""
        return self.g.op("Constant", value=numpy_helper.from_array(np.array(value, np.float32)))

    def _expand(self, x: str, *sizes: int | str) -> str:
        """PyTorch's -1 keeps a size, where ONNX wants a 1."""
        g = self.g
        shape = g.op("Reshape", shape_of(g, sizes), g.ints([-1]))
        one = numpy_helper.from_array(np.ones(1, np.int64))
        ones = g.op("ConstantOfShape", g.op("Shape", shape), value=one)
        is_kept = g.op("Equal", shape, g.op("Mul", ones, g.ints(-1)))
        return g.op("Expand", x, g.op("Where", is_kept, ones, shape))

    def _range(self, start: str, end: str) -> str:
        return self.g.op("Range", start, self._cast(end, np.int64), self.g.ints(1))

    def _along(self, x: str, axis: int) -> str:
        """Make a vector one axis of four."""
        for other in range(4):
            x = x if other == axis else unsqueeze(self.g, x, other)
        return x

    def _causal_mask(self, x: str, padding: str, past: str) -> str:
        g = self.g
        batch, cached = size(g, x, 0), size(g, past, 2)
        queries = self._range(self._cast(cached, np.int64), g.op("Add", cached, size(g, x, 1)))
        new = size(g, queries, 0)
        total = g.op("Add", cached, new)
        items = self._along(self._range(g.ints(0), batch), 0)
        keys = self._along(self._range(g.ints(0), total), 3)
        true = numpy_helper.from_array(np.ones(1, bool))
        is_earlier = self._cast(g.op("LessOrEqual", keys, self._along(queries, 2)), bool)
        is_earlier = g.op("And", g.op("ConstantOfShape", g.ints([]), value=true), is_earlier)

        # This is `padding[items, keys]`.
        padding = self._cast(padding, bool)
        stride = g.op("Gather", g.op("Shape", padding), g.ints([1]), axis=0)
        places = g.op("Add", keys, g.op("Mul", items, stride))
        flat = view(g, g.op("Gather", g.op("Flatten", padding, axis=2), places, axis=0), -1)
        is_token = g.op("Reshape", flat, g.op("Concat", g.op("Shape", places), axis=0))
        is_seen = g.op("And", is_earlier, self._cast(is_token, bool))
        return self._expand(is_seen, batch, -1, new, total)

    def _angles(self, positions: str) -> list[str]:
        """Their cosines and their sines."""
        g = self.g
        frequencies = numpy_helper.from_array(self.frequencies()[None, :, None].astype(np.float32))
        column = self._expand(g.op("Constant", value=frequencies), size(g, positions, 0), -1, 1)
        row = self._cast(unsqueeze(g, positions, 1), np.float32)
        half = g.op("MatMul", self._cast(column, np.float32), row)
        half = g.op("Transpose", half, perm=[0, 2, 1])
        angles = g.op("Concat", half, half, axis=-1)
        return [
            self._cast(g.op("Mul", g.op(function, angles), self._single(1)), g.dtype)
            for function in ("Cos", "Sin")
        ]

    def _normalise(self, x: str, name: str) -> str:
        g = self.g
        x = self._cast(x, np.float32)
        mean = g.op("ReduceMean", g.op("Pow", x, self._single(2)), g.ints([-1]), keepdims=1)
        root = g.op("Sqrt", g.op("Add", mean, self._single(EPSILON)))
        unit = g.op("Mul", x, g.op("Div", self._single(1), root))
        return g.op("Mul", self.gain(name), self._cast(unit, g.dtype))

    def _rotate(self, x: str, cos: str, sin: str) -> str:
        g = self.g
        straight = g.op("Mul", x, cos)
        half = self._cast(g.op("Div", size(g, x, 3), g.ints(2)), np.int64)
        first, second = narrow(g, x, 3, 0, half), narrow(g, x, 3, half, _END)
        turned = g.op("Concat", g.op("Neg", second), first, axis=-1)
        return g.op("Add", straight, g.op("Mul", turned, sin))

    def _repeat_heads(self, x: str) -> str:
        g, times = self.g, self.sizes.heads // self.sizes.kv_heads
        if times == 1:
            return x
        batch, heads, length, width = (size(g, x, axis) for axis in range(4))
        repeated = self._expand(unsqueeze(g, x, 2), batch, heads, times, length, width)
        return view(g, repeated, batch, g.op("Mul", heads, g.ints(times)), length, width)

    def _attend(
        self, x: str, layer: int, past: list[str], mask: str, angles: list[str]
    ) -> list[str]:
        """The result, and the present keys and values."""
        g, s = self.g, self.sizes
        batch, new = size(g, x, 0), size(g, x, 1)
        query, key, value = (
            g.op(
                "Transpose",
                view(g, self.product(x, weights), batch, new, -1, s.head_size),
                perm=[0, 2, 1, 3],
            )
            for weights in self.projections(layer)
        )
        cos, sin = (unsqueeze(g, each, 1) for each in angles)
        query, key = (self._rotate(each, cos, sin) for each in (query, key))
        present = [g.op("Concat", *pair, axis=-2) for pair in zip(past, (key, value), strict=True)]
        keys, values = map(self._repeat_heads, present)

        is_seen = narrow(g, mask, 3, 0, size(g, keys, 2))
        columns = g.op("Transpose", keys, perm=[0, 1, 3, 2])
        scaled = (g.op("Mul", each, g.floats(s.head_size**-0.25)) for each in (query, columns))
        scores = g.op("MatMul", *scaled)
        penalty = g.op("Where", is_seen, g.floats([0]), g.floats([-np.inf]))
        weights = g.op("Softmax", g.op("Add", scores, penalty), axis=-1)
        weights = g.op("Where", g.op("IsNaN", weights), g.floats([0]), weights)
        mixed = g.op("Transpose", g.op("MatMul", weights, values), perm=[0, 2, 1, 3])
        output = self.matrix(f"{layer}.o", s.width, s.width)
        return [self.product(view(g, mixed, batch, new, -1), output), *present]
