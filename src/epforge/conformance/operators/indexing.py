"""Operators that work with indices."""

import math
from typing import Any

import numpy as np
import onnx
from numpy.typing import DTypeLike

from epforge.base.arrays import Array
from epforge.conformance.draw import Draw, Node, Setting, setting
from epforge.conformance.operators.registry import ALL_TYPES, NUMBERS, generates


def _spelt(d: Draw, indices: Array, extents: Any, dtype: DTypeLike = np.int64) -> Array:
    """In some cases, about half of them count from the end."""
    from_end = d.chance() & (d.data.random(indices.shape) < 0.5)
    return np.asarray(indices - from_end * np.array(extents), dtype)


def _reduction(d: Draw) -> str | None:
    if d.opset < 16 or d.dtype.name not in NUMBERS:
        return None
    # ORT's CPU provider has none for float16.
    names = ["add", "add", "mul", *(["max", "min"] if d.opset >= 18 else [])]
    return d.pick(None, "none", *([] if d.dtype == np.float16 else names))


def _elements(d: Draw) -> tuple[list[int], int, list[int]]:
    """The data's shape, the axis, and a shape of indices that fits."""
    shape = d.shape(min_rank=1, max_rank=4, low=1)
    axis = d.axis(len(shape))
    return shape, axis, [size - (size > 1 and d.sizes.random() < 0.3) for size in shape]


@generates("GatherElements", types=ALL_TYPES, exact=True)
def gather_elements(d: Draw) -> Node:
    shape, axis, picks = _elements(d)
    picks[axis] = d.dim()
    indices = _spelt(
        d, d.data.integers(0, shape[axis], picks), shape[axis], d.pick("int32", "int64")
    )
    return Node(d.hard_values(shape), indices, axis=axis or None)


@generates("ScatterElements", types=ALL_TYPES)
def scatter_elements(d: Draw) -> Node:
    shape, axis, picks = _elements(d)
    reduction = _reduction(d)
    # Without a reduction, no index may come twice.
    indices = d.data.random(picks).argsort(axis)
    if reduction not in (None, "none"):
        indices = d.data.integers(0, shape[axis], picks)
    return Node(
        d.values(shape),
        _spelt(d, indices, shape[axis], d.pick("int32", "int64")),
        d.values(picks),
        axis=axis or None,
        reduction=reduction,
    )


@generates("GatherND", types=ALL_TYPES, exact=True)
def gather_nd(d: Draw) -> Node:
    shape = d.shape(min_rank=1, max_rank=4, low=1)
    batch = d.since(12, *range(len(shape))) or 0
    end = d.integer(batch + 1, len(shape))
    # The indices may be constants, and must then fit in every run.
    named = shape[batch:end] = [d.extent("named", d.integer(1, 5)) for _ in range(batch, end)]
    lists = [*shape[:batch], *(d.dim(1, 3) for _ in range(d.integer(0, 2)))]
    indices = d.data.integers(0, named, [*lists, len(named)])
    return Node(d.hard_values(shape), _spelt(d, indices, named), batch_dims=batch or None)


@generates("ScatterND", types=ALL_TYPES)
def scatter_nd(d: Draw) -> Node:
    shape = d.shape(min_rank=1, max_rank=4, low=1)
    named, reduction = shape[: d.integer(1, len(shape))], _reduction(d)
    rows = math.prod(named)
    lists = [*[1] * d.integer(0, 1), d.sizes.randint(0 if d.empty else 1, rows)]
    chosen = d.data.choice(rows, lists, replace=reduction not in (None, "none"))
    return Node(
        d.values(shape),
        _spelt(d, np.stack(np.unravel_index(chosen, named), -1), named),
        d.values([*lists, *shape[len(named) :]]),
        reduction=reduction,
    )


@generates("TopK", types=NUMBERS, exact=True)
def top_k(d: Draw) -> Node:
    shape = d.shape(min_rank=1, max_rank=4)
    axis = d.axis(len(shape))
    k = d.integer(1, 3) if d.opset < 10 else d.settings.randint(0 if d.empty else 1, 3)
    shape[axis] = d.dim(3, 40)
    x = d.hard_values(shape, nan=False)
    x = x.round() if d.chance() else x  # Whole numbers tie often.
    if d.opset < 10:
        return Node(x, outputs=2, axis=axis, k=k)
    count = setting([shape[axis] if d.chance(0.2) else k])
    return Node(x, count, outputs=2, axis=axis, largest=d.since(11, 0, 1), sorted=d.since(11, 1))


@generates("OneHot", types=("float32", "float32", "int64"), cases=24, exact=True)
def one_hot(d: Draw) -> Node:
    shape, depth = d.shape(1, 3, low=1), d.extent("depth", d.settings.randint(1, 5))
    # Some are out of range.
    indices = d.data.integers(-depth - 1 if d.opset >= 11 else 0, depth + 2, shape)
    axis = d.pick(None, d.axis(len(shape) + 1))
    return Node(indices, Setting(np.array(depth)), d.values([2]), axis=axis)


@generates("Trilu", types=(*NUMBERS, "bool"), cases=30, exact=True)
def trilu(d: Draw) -> Node:
    k = setting(d.settings.choice([0, 1, -1, 3, -4, 2**40])) if d.chance(0.7) else None
    return Node(d.hard_values(d.shape(2, 4)), k, upper=d.pick(None, 0, 1))


@generates("EyeLike", types=NUMBERS, cases=20, exact=True)
def eye_like(d: Draw) -> Node:
    types = (onnx.TensorProto.FLOAT, onnx.TensorProto.INT64)
    return Node(
        d.values(d.shape(2, 2, low=1)), k=d.pick(None, 1, -2, 9), dtype=d.pick(None, *types)
    )
