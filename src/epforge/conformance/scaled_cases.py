"""Products whose operands have elements of many sizes, and whose results do not show it.

They are large, as a provider may compute small products in another way.
"""

import random
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from epforge.base.arrays import Array
from epforge.conformance.case import Case
from epforge.conformance.draw import Draw, Node
from epforge.conformance.hard_cases import make_case
from epforge.conformance.random_cases import opsets_of

#: The shapes of the two operands, the axis of each that is summed over, and the attributes.
_FORMS: dict[str, tuple[list[int], list[int], tuple[int, int], dict[str, Any]]] = {
    "Conv": ([1, 24, 18, 18], [96, 24, 3, 3], (1, 1), {}),
    "ConvTranspose": ([1, 160, 13, 13], [160, 160, 1, 1], (1, 0), {}),
    "Gemm": ([160, 160], [160, 160], (1, 1), {"transB": 1}),
    "MatMul": ([160, 160], [160, 160], (1, 0), {}),
}

#: Takes and gives both operands, with the axis that is summed over as their last.
_Change = Callable[[Array, Array, np.random.Generator], tuple[Array, Array]]


def _inverse(x: Array, w: Array, data: np.random.Generator) -> tuple[Array, Array]:
    """Each feature has its own unit, which its weights undo."""
    scales = data.permutation(np.logspace(-18, 18, x.shape[-1]))
    return x * scales, w / scales


def _picked(x: Array, w: Array, data: np.random.Generator) -> tuple[Array, Array]:
    """Each output reads only a few such features."""
    return _inverse(x, np.where(abs(w) > 2.3, w, 0), data)


def _silenced(x: Array, w: Array, data: np.random.Generator) -> tuple[Array, Array]:
    """Huge features under weights of zero."""
    scales = data.permutation([1e37, 1e27, 1e17, 1e7, *[1e-3] * (x.shape[-1] - 4)])
    return x * scales, w * (scales < 1)


def _scattered(x: Array, w: Array, data: np.random.Generator) -> tuple[Array, Array]:
    """Outliers of two sizes in most rows, which most outputs do not read."""
    scales = data.choice([1e30, 1e15, 1], x.shape, p=[0.01, 0.01, 0.98])
    return x * scales, np.where(abs(w) > 1.5, w, 0)


def _opposed(x: Array, w: Array, data: np.random.Generator) -> tuple[Array, Array]:
    """Half of the features cancel the other half, in loud and in faint places."""
    signs = np.where(np.arange(x.shape[-1]) < x.shape[-1] // 2, 1, -1)
    loudness = 10 ** data.normal(0, 1.3, (*x.shape[:-1], 1))
    return (1 + x / 30) * loudness, (1 + w / 30) * signs


_CHANGES: list[_Change] = [_inverse, _picked, _silenced, _scattered, _opposed]


def scaled_cases(operator: str) -> Iterator[Case]:
    if operator not in _FORMS:
        return
    x_shape, w_shape, axes, attributes = _FORMS[operator]
    for number, change in enumerate(_CHANGES):
        name = f"scaled-{operator}-{change.__name__.lstrip('_')}"
        choices, data = random.Random(name), np.random.default_rng(number)
        d = Draw(
            opsets_of(operator)[-1], np.dtype("float32"), False, choices, choices, choices, data
        )
        x, w = (
            np.moveaxis(d.values(x_shape), axes[0], -1),
            np.moveaxis(d.values(w_shape), axes[1], -1),
        )
        operands = (
            np.ascontiguousarray(np.moveaxis(each, -1, axis), np.float32)
            for each, axis in zip(change(x, w, data), axes, strict=True)
        )
        node = Node(*operands, outputs=1, **attributes)
        yield make_case(name, operator, d, [node], [False, True], "static")
