"""How the inputs of a decoder with a cache depend on each other. Exporters' names tell."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from epforge.base.arrays import Array

_TOKENS = ("decoder_input_ids", "input_ids", "inputs_embeds")
_MASKS = ("decoder_attention_mask", "attention_mask")
_POSITIONS = ("position_ids", "cache_position")
#: The keys and values of an encoder's output do not grow.
_CACHE = re.compile(r"past(?!.*(?:encoder|cross))")


@dataclass(frozen=True)
class Decoder:
    """The names of its inputs."""

    #: The new tokens lie along axis 1.
    tokens: str
    #: The cached tokens lie along the axis before the last.
    caches: list[str]
    #: Its last axis covers both.
    mask: str | None


def find_decoder(shapes: Mapping[str, Sequence[object]]) -> Decoder | None:
    """`shapes` has the model's inputs, of which only the ranks matter."""
    caches = [name for name, shape in shapes.items() if _CACHE.match(name) and len(shape) > 2]
    tokens, mask = (
        next((name for name in names if len(shapes.get(name, ())) > 1), None)
        for names in (_TOKENS, _MASKS)
    )
    return Decoder(tokens, caches, mask) if tokens and caches else None


def step_values(shapes: Mapping[str, tuple[int, ...]]) -> dict[str, Array]:
    """The inputs that only say where the new tokens are: behind the cached ones."""
    if not (decoder := find_decoder(shapes)):
        return {}
    cached, new = shapes[decoder.caches[0]][-2], shapes[decoder.tokens][1]
    counts = {"seqlens_k": cached + new - 1, "total_sequence_length": cached + new}
    values = {name: np.full(shapes[name], n) for name, n in counts.items() if name in shapes}
    for name in _POSITIONS:
        if shapes.get(name, ())[-1:] == (new,):
            values[name] = np.broadcast_to(np.arange(cached, cached + new), shapes[name])
    return values
