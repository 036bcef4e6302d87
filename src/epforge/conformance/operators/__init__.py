"""A generator of random nodes for each operator, in a module per family."""

from epforge.conformance.operators import (
    attention,
    blocks,
    cached_attention,
    elementwise,
    indexing,
    layout,
    matrix,
    normalization,
    qlinear,
    quantization,
    reduction,
    resize,
    sequences,
    window,
)
from epforge.conformance.operators.registry import GENERATORS, Generator

__all__ = [
    "GENERATORS",
    "Generator",
    "attention",
    "blocks",
    "cached_attention",
    "elementwise",
    "indexing",
    "layout",
    "matrix",
    "normalization",
    "qlinear",
    "quantization",
    "reduction",
    "resize",
    "sequences",
    "window",
]
