"""Libraries of custom operators, and what their `smoke.py` is written with."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from epforge.base.arrays import Array

#: In a library's folder. Its function `cases()` gives `Case`s.
CASES_FILE = "smoke.py"


@dataclass(frozen=True, kw_only=True)
class Case:
    """One node, with inputs and the outputs that they must give."""

    name: str
    domain: str
    operator: str
    inputs: Sequence["Array"]
    outputs: Sequence["Array"]
    attributes: Mapping[str, Any] = field(default_factory=dict)
    #: Of the domain.
    opset: int = 1
    #: The largest allowed error, as a share of an output's largest value. Integers must be equal.
    tolerance: float = 1e-5
