"""The random choices from which an operator's generator makes one node.

A generator is called once for each run of a case. Choices that go into the model come out the same
every time, while sizes, operands' settings and data change, as far as the case allows.
"""

import random
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from epforge.base.arrays import Array

T = TypeVar("T")


@dataclass(frozen=True)
class Setting:
    """An operand such as a shape or indices, which only suits the run that it was drawn for."""

    values: Array


def setting(values: ArrayLike, dtype: DTypeLike = np.int64) -> Setting:
    return Setting(np.array(values, dtype))


class Node:
    """An operand or an attribute of None is left out. So are the outputs in `unread`."""

    def __init__(
        self,
        *operands: Array | Setting | None,
        outputs: int = 1,
        unread: Sequence[int] = (),
        **attributes: Any,
    ) -> None:
        self.operands = operands
        self.outputs = outputs
        self.unread = unread
        self.attributes = attributes

    def with_operands(self, *operands: Array | Setting | None) -> "Node":
        return Node(*operands, outputs=self.outputs, unread=self.unread, **self.attributes)


def arrays_of(node: Node) -> list[Array | None]:
    return [x.values if isinstance(x, Setting) else x for x in node.operands]


@dataclass
class Draw:
    opset: int
    dtype: np.dtype[Any]
    #: Whether dimensions may be 0 in this run.
    empty: bool
    #: The same in every run.
    model: random.Random
    #: The same in every run of a case with static shapes.
    sizes: random.Random
    #: The same in every run of a case whose settings are constants.
    settings: random.Random
    data: np.random.Generator

    def pick(self, *options: T) -> T:
        return self.model.choice(options)

    def chance(self, probability: float = 0.5) -> bool:
        return self.model.random() < probability

    def integer(self, low: int, high: int) -> int:
        return self.model.randint(low, high)

    def since(self, opset: int, *options: T) -> T | None:
        """An attribute that exists from `opset` on, and is sometimes left at its default."""
        return self.pick(None, *options) if self.opset >= opset else None

    def dim(self, low: int = 0, high: int = 5) -> int:
        if low == 0 and self.empty and self.sizes.random() < 0.5:
            return 0
        return self.sizes.randint(max(low, 1), high)

    def extent(self, name: str, size: int) -> int:
        """Mark a `size` that was not drawn by `dim`, so that the long cases can stretch it too."""
        return size

    def shape(self, min_rank: int = 0, max_rank: int = 5, low: int = 0) -> list[int]:
        rank = self.integer(min_rank, max_rank)
        # One long axis reaches past the vector width of most kernels.
        return [self.dim(low, 40 if axis == rank - 1 and rank < 3 else 5) for axis in range(rank)]

    def broadcast_to(self, shape: Sequence[int]) -> list[int]:
        """A shape that broadcasts to `shape`."""
        if self.chance(0.35):
            return list(shape)
        kept = shape[self.integer(0, len(shape)) :] if self.chance() else shape
        return [1 if self.chance(0.35) else dim for dim in kept]

    def spell(self, axis: int, rank: int) -> int:
        """Count `axis` from either end, as every operator allows from opset 11."""
        return axis - rank if self.opset >= 11 and self.chance() else axis

    def axis(self, rank: int) -> int:
        return self.spell(self.integer(0, rank - 1), rank)

    def axes(self, rank: int) -> list[int]:
        """At least one axis, in any order."""
        chosen = self.model.sample(range(rank), self.integer(1, rank))
        return [self.spell(axis, rank) for axis in chosen]

    def values(
        self, shape: Sequence[int], scale: float = 1, dtype: DTypeLike | None = None
    ) -> Array:
        dtype = np.dtype(dtype or self.dtype)
        if dtype.kind == "f":
            return np.asarray(self.data.normal(0, scale, shape), dtype)
        low, high = {"b": (0, 2), "u": (0, 20), "i": (-9, 10)}[dtype.kind]
        return np.asarray(self.data.integers(low, high, shape), dtype)

    def positive(self, shape: Sequence[int]) -> Array:
        return np.asarray(
            self.data.uniform(0.2 if self.dtype.kind == "f" else 1, 4, shape), self.dtype
        )

    def sprinkle(self, array: Array, *special: float) -> Array:
        """In some cases of a float type, replace a few of the values."""
        if not self.chance(0.3) or array.dtype.kind != "f":
            return array
        replaced = self.data.random(array.shape) < 0.3
        return np.where(replaced, self.data.choice(special, array.shape), array).astype(array.dtype)

    def hard_values(self, shape: Sequence[int], *, nan: bool = True) -> Array:
        """Values that a detour through another type, or through arithmetic, would damage."""
        array = self.values(shape)
        if self.chance(0.3) and array.dtype in (np.int32, np.int64):
            return np.asarray(array + (np.iinfo(array.dtype).max >> 4), array.dtype)
        return self.sprinkle(array, 0, np.inf, -np.inf, *([np.nan] if nan else []))
