"""How far a user's model may be from its reference."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from onnx import ModelProto, TensorProto

from epforge.base.arrays import Array
from epforge.models.user.graphs import all_nodes, stored_tensors
from epforge.verify.compare import NETWORK_TOLERANCE
from epforge.verify.trial import Trial

_HALF_TYPES = {TensorProto.FLOAT16, TensorProto.BFLOAT16}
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

    @classmethod
    def of(cls, trial: Trial, model: ModelProto, precision: str) -> Self:
        if trial.rtol is not None or trial.atol is not None:
            return cls(trial.rtol or 0, trial.atol)
        return cls(NETWORK_TOLERANCE["fp16" if _is_coarse(model) else precision], None)

    def is_for_float32(self, trial: Trial) -> bool:
        """Whether it is the strict default, and not the user's choice."""
        return trial.rtol is None and self.rtol == NETWORK_TOLERANCE["fp32"]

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
        if (actual.dtype, actual.shape) != (expected.dtype, expected.shape):
            forms = [f"{each.dtype}{list(each.shape)}" for each in (actual, expected)]
            return self._unlike(f"is {forms[0]} instead of {forms[1]}")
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


def _magnitudes(values: Array) -> Array:
    """As doubles, with 0 for what is not finite."""
    wide = values.astype(np.float64)
    return np.abs(np.where(np.isfinite(wide), wide, 0))


def _is_coarse(model: ModelProto) -> bool:
    """Whether it computes anything in 16 bits or fewer."""
    types = {value.type.tensor_type.elem_type for value in model.graph.input}
    types |= {tensor.data_type for tensor in stored_tensors(model)}
    nodes = list(all_nodes(model.graph.node))
    types |= {each.i for node in nodes for each in node.attribute if each.name == "to"}
    quantises = any(node.op_type.endswith("QuantizeLinear") for node in nodes)
    return quantises or not _HALF_TYPES.isdisjoint(types)
