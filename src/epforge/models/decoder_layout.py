"""Reads from a model's graph whether it is a decoder with a cache, and how to feed it."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
from onnx import helper

from epforge.base.errors import UsageError

TOKENS, MASK, POSITIONS, LOGITS = "input_ids", "attention_mask", "position_ids", "logits"

_PAST, _PRESENT = "past_key_values", "present"


@dataclass(frozen=True)
class Cache:
    """One layer's keys or values, as [batch, heads, length, head_size]."""

    past: str
    present: str
    heads: int
    head_size: int
    dtype: np.dtype[Any]

    def shape(self, batch: int, length: int) -> list[int]:
        return [batch, self.heads, length, self.head_size]


@dataclass(frozen=True)
class Layout:
    #: The types of those among `TOKENS`, `MASK` and `POSITIONS` that the model takes.
    token_inputs: dict[str, np.dtype[Any]]
    caches: tuple[Cache, ...]
    #: None if the model does not state it.
    vocabulary: int | None
    #: Whether past and present may be one buffer, which only GroupQueryAttention allows.
    can_share: bool


def find_layout(model: onnx.ModelProto) -> Layout | None:
    """None unless the model takes only tokens and a cache, under the names that exporters use.

    External data need not be loaded.
    """
    graph = model.graph
    stored = {tensor.name for tensor in graph.initializer}
    inputs = {v.name: v.type.tensor_type for v in graph.input if v.name not in stored}
    outputs = {v.name: v.type.tensor_type for v in graph.output}
    presents = {
        name: name.replace(_PAST, _PRESENT, 1)
        for name in inputs
        if name not in (TOKENS, MASK, POSITIONS)
    }
    is_cache = (
        name.startswith(_PAST) and present in outputs and len(inputs[name].shape.dim) == 4
        for name, present in presents.items()
    )
    if not (TOKENS in inputs and LOGITS in outputs and presents and all(is_cache)):
        return None

    attention = {
        pair: node
        for node in graph.node
        if node.op_type == "GroupQueryAttention"
        for pair in zip(node.input[3:5], node.output[1:3], strict=False)
    }
    types = {name: helper.tensor_dtype_to_np_dtype(each.elem_type) for name, each in inputs.items()}
    caches = []
    for past, present in presents.items():
        heads, _, head_size = (dim.dim_value for dim in inputs[past].shape.dim[1:])
        if not head_size and (past, present) in attention:
            head_size = _head_size(graph, attention[past, present])
        if min(heads, head_size) < 1:
            raise UsageError(
                f"The model does not say how many heads {past!r} has, or how large they are.",
                "Give that input's second and last dimensions a size in the model.",
            )
        caches.append(Cache(past, present, heads, head_size, types.pop(past)))
    can_share = MASK in inputs and all(pair in attention for pair in presents.items())
    return Layout(types, tuple(caches), _last_size(outputs[LOGITS]) or None, can_share)


def _head_size(graph: onnx.GraphProto, attention: onnx.NodeProto) -> int:
    """onnxruntime-genai leaves it symbolic in the cache, but states the width of the result."""
    heads = next((each.i for each in attention.attribute if each.name == "num_heads"), 0)
    results = (v.type.tensor_type for v in graph.value_info if v.name == attention.output[0])
    return heads and next(map(_last_size, results), 0) // heads


def _last_size(tensor: onnx.TypeProto.Tensor) -> int:
    return max(tensor.shape.dim[-1].dim_value, 0) if tensor.shape.dim else 0
