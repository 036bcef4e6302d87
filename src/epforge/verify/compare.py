"""The one comparator of numbers, and the rules for networks and for single nodes on top of it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from epforge.base.arrays import Array
from epforge.base.errors import CheckError

#: The largest allowed `network_error`, by the precision that the network was computed in.
NETWORK_TOLERANCE = {"fp32": 1e-3, "fp16": 2e-2}
LOWER_PRECISION = f"If an --option lowers the precision, give --rtol {NETWORK_TOLERANCE['fp16']:g}"

_BLOCK = 2**16


@dataclass(frozen=True)
class Difference:
    #: The largest difference and the largest allowed, as shares of the largest expected value.
    error: float
    allowed: float
    #: Empty if the values agree.
    problem: str = ""

    @property
    def rank(self) -> tuple[bool, float]:
        return bool(self.problem), self.error


@dataclass(frozen=True)
class Tolerance:
    """With `atol`, this is NumPy's rule. Without, `rtol` is a share of a tensor's largest value."""

    rtol: float
    atol: float | None

    def compare(self, actual: Any, expected: Any) -> Difference:
        """For tensors, and for the lists and dictionaries that are ORT's sequences and maps."""
        if isinstance(expected, dict):
            actual, expected = [actual.get(key, np.nan) for key in expected], [*expected.values()]
        if isinstance(expected, list):
            if len(actual) != len(expected):
                return self._unlike(f"has {len(actual)} items instead of {len(expected)}")
            parts = map(self.compare, actual, expected)
            return max(parts, key=lambda part: part.rank, default=Difference(0, self.rtol))

        actual, expected = np.asarray(actual), np.asarray(expected)
        if problem := _form_problem(actual, expected):
            return self._unlike(problem)
        if expected.dtype.kind in "OSU":
            return (
                Difference(0, 0) if (actual == expected).all() else self._unlike("has other text")
            )

        return self._compare_numbers(actual.ravel(), expected.ravel(), expected.shape)

    def _compare_numbers(
        self, actual: Array, expected: Array, shape: tuple[int, ...]
    ) -> Difference:
        """In blocks, because the arithmetic takes ten times the memory of its operands."""
        blocks = [slice(start, start + _BLOCK) for start in range(0, expected.size, _BLOCK)]
        largest = max((_magnitudes(expected[block]).max() for block in blocks), default=0)
        largest = float(largest) or 1
        # An index or a label that is off by one is wrong, but a quantised number may be.
        inexact = expected.dtype.kind == "f" or expected.dtype in (np.int8, np.uint8)
        error = most_allowed = 0.0
        count, worst_gap, worst = 0, -1.0, 0
        for block in blocks:
            ours, wide = actual[block], expected[block].astype(np.float64)
            same = (ours == expected[block]) | (np.isnan(wide) & np.isnan(ours.astype(np.float64)))
            with np.errstate(invalid="ignore"):
                gaps = np.where(same, 0, np.abs(ours - wide))
            if self.atol is not None:
                allowed = self.atol + self.rtol * _magnitudes(wide)
            else:
                allowed = np.array(self.rtol * largest if inexact else 0)
            # Integers past 2**53 can differ with no gap between them as doubles.
            wrong = ~same & ~((gaps <= allowed) & (allowed > 0))
            error = max(error, float(gaps[np.isfinite(gaps)].max(initial=0)))
            most_allowed = max(most_allowed, float(allowed.max()))
            if wrong.any():
                count += int(np.count_nonzero(wrong))
                ranks = np.where(wrong, np.nan_to_num(gaps, nan=np.inf), -1)
                if ranks.max() > worst_gap:
                    worst_gap, worst = ranks.max(), block.start + int(ranks.argmax())
        problem = ""
        if count:
            place = [int(index) for index in np.unravel_index(worst, shape)]
            problem = (
                f"has {count:,} of {expected.size:,} values off, such as "
                f"{actual[worst]!s} instead of {expected[worst]!s} at {place}"
            )
        return Difference(error / largest, most_allowed / largest, problem)

    def _unlike(self, problem: str) -> Difference:
        return Difference(1, self.rtol, problem)


def are_real(*outputs: object) -> bool:
    return all(isinstance(each, np.ndarray) and each.dtype.kind == "f" for each in outputs)


def _magnitudes(values: Array) -> Array:
    """As doubles, with 0 for what is not finite."""
    wide = values.astype(np.float64)
    return np.abs(np.where(np.isfinite(wide), wide, 0))


def _form_problem(actual: Array, expected: Array) -> str:
    """NumPy would hide a wrong type by converting, and a wrong shape by broadcasting."""
    ours, right = (f"{each.dtype}{list(each.shape)}" for each in (actual, expected))
    return "" if ours == right else f"is {ours} instead of {right}"


def check_form(actual: Array, expected: Array) -> None:
    if problem := _form_problem(actual, expected):
        raise CheckError(f"an output {problem}")


def check_close(actual: Array, expected: Array, tolerance: float, steps: int = 0) -> None:
    """A float may be off by `tolerance * (1 + abs(expected))`, and an integer by `steps`."""
    check_form(actual, expected)
    rule = Tolerance(tolerance, tolerance) if expected.dtype.kind == "f" else Tolerance(0, steps)
    if steps and expected.dtype.kind != "f":
        # Rounding in another order changes few values. Truncating changes half, in one direction.
        bias = abs((actual.astype(np.int64) - expected).sum())
        rule = Tolerance(0, 0) if bias > 8 + expected.size / 4 else rule
    if problem := rule.compare(actual, expected).problem:
        raise CheckError(f"an output {problem} (tolerance {rule.atol:g})")


def network_error(actual: Sequence[Array], expected: Sequence[Array]) -> float:
    """The largest difference in any output, as a share of that output's largest expected value."""
    for result, reference in zip(actual, expected, strict=True):
        check_form(result, reference)
        if count := np.count_nonzero(~np.isfinite(result)):
            raise CheckError(f"{count} of {result.size} output values are NaN or infinite")
        if not 0 < (magnitude := float(np.abs(reference).max())) < np.inf:
            raise CheckError(f"the reference proves nothing: its largest magnitude is {magnitude}")
    return max(each.error for each in map(Tolerance(0, 0).compare, actual, expected))


def relative_error(runs: Sequence[Sequence[Array]], truth: Sequence[Sequence[Array]]) -> float:
    """The root mean square over all runs, as a share of the truth's, in the worst output."""
    errors = []
    for results, references in zip(zip(*runs, strict=True), zip(*truth, strict=True), strict=True):
        pairs = list(zip(results, references, strict=True))
        for result, reference in pairs:
            check_form(result, reference)
        noise = sum(np.square(result.astype(np.float64) - right).sum() for result, right in pairs)
        signal = sum(np.square(right, dtype=np.float64).sum() for right in references)
        errors.append(np.sqrt(noise / max(signal, np.finfo(np.float64).tiny)))
    return float(np.max(errors))
