"""Which rule bounds the results of which operator, and what a rule is given."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
import onnx

from epforge.base.arrays import Array
from epforge.conformance.bounds import Bounds
from epforge.conformance.tolerance import NODE_TOLERANCE

#: Partial results are held in float32, also in a float16 model.
LARGEST = float(np.finfo(np.float32).max)
#: What a sum may lose with each term: a sixteenth of the most that float32 can.
_LOSS_PER_TERM = 2.0**-28


@dataclass(frozen=True)
class Operation:
    node: onnx.NodeProto
    opset: int
    attributes: Mapping[str, Any]
    #: The type of its first float operand, before that was widened to float64.
    dtype: np.dtype[Any]
    #: Whether the device computes this float32 operation in float16.
    narrowed: bool = False

    @property
    def is_half(self) -> bool:
        return self.narrowed or self.dtype == np.float16

    @property
    def tolerance(self) -> float:
        return NODE_TOLERANCE["fp16" if self.is_half else "fp32"]

    @property
    def underflow(self) -> float:
        """Hardware may flush float32's subnormal numbers to zero, but keeps those of float16."""
        half, single = np.finfo(np.float16), np.finfo(np.float32)
        return float(half.smallest_subnormal if self.is_half else single.smallest_normal)

    def sum_tolerance(self, terms: int) -> float:
        return self.tolerance + terms * _LOSS_PER_TERM

    def near(self, value: Array, magnitude: Array | float = 0) -> Bounds:
        """Within the tolerance of the value's own size plus `magnitude`."""
        return Bounds.around(value, self.tolerance * (abs(value) + magnitude) + self.underflow)


#: Takes an `Operation` and its operands, with floats in float64 and None for one that is left out.
#: Gives the bounds of the first output, or of each.
Rule = Callable[..., Bounds | Sequence[Bounds]]
_Rule = TypeVar("_Rule", bound=Rule)

RULES: dict[str, Rule] = {}


def bounds(*operators: str) -> Callable[[_Rule], _Rule]:
    def register(rule: _Rule) -> _Rule:
        RULES.update(dict.fromkeys(operators, rule))
        return rule

    return register


def finite_part(x: Array) -> Array:
    finite = np.isfinite(x)
    return x if finite.all() else np.where(finite, x, 0)
