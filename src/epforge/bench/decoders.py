"""The texts that a decoder is measured on, and how much of its weights each token reads."""

import math
from collections import defaultdict
from collections.abc import Callable

import numpy as np
import onnx

from epforge.base.arrays import Feeds
from epforge.bench.results import Steps
from epforge.models.decoder_layout import TOKENS

#: Any vocabulary has so many.
_FEWEST_WORDS = 100
#: By operator, the operands of which a token reads only one row.
_TABLES = {
    "Gather": (0,),
    "GatherBlockQuantized": (0, 2, 3),
    "GroupQueryAttention": (7, 8),
    "RotaryEmbedding": (1, 2, 3),
}
_VIEWS = ("Identity", "Reshape", "Transpose")
_NIBBLES = (onnx.TensorProto.INT4, onnx.TensorProto.UINT4)


def texts_for(steps: Steps) -> Callable[[int], Feeds]:
    def feeds(seed: int) -> Feeds:
        words, length = steps.layout.vocabulary or _FEWEST_WORDS, steps.cached + steps.new
        return {TOKENS: np.random.default_rng(seed).integers(words, size=(1, length))}

    return feeds


def weight_bytes(graph: onnx.GraphProto) -> int:
    """The stored size of the weights that each token reads whole."""
    readers = defaultdict(list)
    for node in graph.node:
        for position, name in enumerate(node.input):
            readers[name].append((node, position))

    def is_read_whole(name: str) -> bool:
        return any(
            is_read_whole(node.output[0])
            if node.op_type in _VIEWS
            else position not in _TABLES.get(node.op_type, ())
            for node, position in readers[name]
        )

    return sum(_size(tensor) for tensor in graph.initializer if is_read_whole(tensor.name))


def _size(tensor: onnx.TensorProto) -> int:
    count = math.prod(tensor.dims)
    if tensor.data_type in _NIBBLES:
        return math.ceil(count / 2)
    return count * onnx.helper.tensor_dtype_to_np_dtype(tensor.data_type).itemsize
