"""How far a result of a few nodes may be off, from how far it moves under the permitted noise."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from epforge.base.arrays import Array
from epforge.verify.compare import Tolerance

#: An element may be off by this share of itself, by the precision that it was computed in.
NODE_TOLERANCE = {"fp32": 1e-4, "fp16": 4e-3}

_MARGIN = 3
#: Each element also gets this part of the largest one's tolerance. A mask is not that large one.
_FLOOR, _LARGEST_ORDINARY = 0.01, 1e3
#: So many of a quantiser's results may be a step off although no probe's are.
_STRAY_STEPS = 0.01
_BLOCK = 2**16


class Leeway:
    """For one result. It keeps no probe, because each is as large as the result."""

    def __init__(self, expected: Any, precision: str, is_quantised: bool) -> None:
        self.expected, self._is_quantised = expected, is_quantised
        self._is_numeric = isinstance(expected, np.ndarray) and expected.dtype.kind in "biuf"
        is_half = self._is_numeric and expected.dtype == np.float16
        self._rtol = NODE_TOLERANCE["fp16" if is_half else precision]
        #: The most that any element has moved beyond its own share, and how many have moved.
        self._spread, self._moved = 0.0, 0
        #: The places where a probe is finite and `expected` is not, or the other way round.
        self._unsettled = np.zeros(0, np.int64)
        #: How many probes have had its shape.
        self.probes = 0

    def widen(self, probe: Any) -> None:
        if not self._is_numeric or probe.shape != self.expected.shape:
            return
        self.probes += 1
        moved = 0
        for start, ours, right in _blocks(probe, self.expected):
            places = start + np.flatnonzero(np.isfinite(ours) != np.isfinite(right))
            self._unsettled = np.append(self._unsettled, places)
            with np.errstate(invalid="ignore"):
                gaps = np.abs(ours - right)
                moved += int(np.count_nonzero(gaps))
                if self.expected.dtype.kind == "f":
                    gaps -= self._rtol / _MARGIN * np.abs(right)
            self._spread = max(self._spread, gaps[np.isfinite(gaps)].max(initial=0))
        self._moved = max(self._moved, moved)

    def problem(self, actual: Any) -> str:
        """Empty if `actual` is right."""
        expected = self.expected
        if not self._is_numeric or (actual.dtype, actual.shape) != (expected.dtype, expected.shape):
            return Tolerance(self._rtol, None).compare(actual, expected).problem
        if expected.dtype.kind != "f":
            return self._whole_number_problem(actual)
        if self._unsettled.size:
            actual = actual.copy()
            actual.flat[self._unsettled] = expected.flat[self._unsettled]
        largest = np.abs(expected[np.isfinite(expected)]).max(initial=0)
        floor = _FLOOR * self._rtol * min(float(largest), _LARGEST_ORDINARY)
        # A device may flush what is subnormal.
        floor += float(np.finfo(expected.dtype).tiny)
        rule = Tolerance(self._rtol, floor + _MARGIN * self._spread)
        return rule.compare(actual, expected).problem

    def _whole_number_problem(self, actual: Array) -> str:
        """Only values near a threshold may change, so it is their number that tells."""
        steps, most = _MARGIN * self._spread, _MARGIN * self._moved
        if self._is_quantised:
            steps, most = max(steps, 1), most + 1 + int(_STRAY_STEPS * actual.size)
        is_many = np.count_nonzero(actual != self.expected) > most
        return Tolerance(0, 0 if is_many else steps).compare(actual, self.expected).problem


def _blocks(first: Array, second: Array) -> Iterator[tuple[int, Array, Array]]:
    ours, right = first.ravel(), second.ravel()
    for start in range(0, right.size, _BLOCK):
        block = slice(start, start + _BLOCK)
        yield start, ours[block].astype(np.float64), right[block].astype(np.float64)
