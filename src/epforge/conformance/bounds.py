"""The values that each element of a tensor may have."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import reduce

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from epforge.base.arrays import Array
from epforge.base.errors import CheckError
from epforge.verify.compare import check_form


@dataclass(frozen=True)
class Bounds:
    """An element lies from `low` to `high`. Where those are NaN, it must be NaN."""

    low: Array
    high: Array
    #: Where it may also be NaN. This broadcasts against the others.
    nan: ArrayLike = False

    @classmethod
    def exactly(cls, value: ArrayLike) -> "Bounds":
        return cls(np.asarray(value), np.asarray(value))

    @classmethod
    def around(cls, value: Array, slack: ArrayLike) -> "Bounds":
        """No slack changes an infinity or a NaN."""
        slack = np.where(np.isfinite(value), slack, 0)
        return cls(np.asarray(value - slack), np.asarray(value + slack))

    @classmethod
    def any_of(cls, choices: Iterable["Bounds"]) -> "Bounds":
        def join(a: Bounds, b: Bounds) -> Bounds:
            nan = np.isnan(a.low) | np.isnan(b.low) | np.logical_or(a.nan, b.nan)
            return cls(np.fmin(a.low, b.low), np.fmax(a.high, b.high), nan)

        return reduce(join, choices)

    def or_nan(self, where: ArrayLike) -> "Bounds":
        return Bounds(self.low, self.high, np.logical_or(self.nan, where))

    def open(self, where: ArrayLike) -> "Bounds":
        """Allow anything at these elements."""
        if not np.any(where):
            return self
        low, high = np.where(where, -np.inf, self.low), np.where(where, np.inf, self.high)
        return Bounds(low, high, self.nan).or_nan(where)

    def open_unless_nan(self, where: ArrayLike) -> "Bounds":
        return self.open(np.logical_and(where, ~np.isnan(self.low)))

    def rounded(self, dtype: DTypeLike) -> "Bounds":
        """Rounding keeps the order of values, and makes an infinity of what is too large."""
        return Bounds(np.asarray(self.low, dtype), np.asarray(self.high, dtype), self.nan)


def check_within(actual: Array, bounds: Bounds) -> None:
    check_form(actual, bounds.low)
    right = (bounds.low <= actual) & (actual <= bounds.high)
    if right.all():
        return
    wrong = ~(right | np.isnan(actual) & np.logical_or(np.isnan(bounds.low), bounds.nan))
    if wrong.any():
        first = tuple(int(index) for index in np.argwhere(wrong)[0])
        low, high = bounds.low[first], bounds.high[first]
        wanted = f"{low!s} to {high!s}" if low < high else f"{low!s}"
        raise CheckError(
            f"{np.count_nonzero(wrong)} of {wrong.size} values are wrong, "
            f"such as {actual[first]!s} instead of {wanted} at {list(first)}"
        )
