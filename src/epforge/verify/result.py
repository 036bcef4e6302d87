"""What a smoke run found, as plain data."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal, Self


@dataclass(frozen=True)
class Divergence:
    """The first node of a user's model whose result is wrong."""

    node: str
    op_type: str
    difference: str
    #: How many nodes the reproducer has.
    nodes: int
    reproducer: str = ""


@dataclass(frozen=True)
class Judgement:
    """How a user's model was judged."""

    #: How far the CPU's own outputs move under rounding-sized changes, measured as `error` is.
    #: None if that is unknown, or has no bound.
    drift: float | None = None
    #: Whether the drift is too great for the outputs to prove anything.
    ill_conditioned: bool = False
    #: How many of the provider's nodes were judged on the CPU's values. None if that was not done.
    judged_nodes: int | None = None
    #: With --original, the CPU's own `error`.
    cpu_error: float | None = None
    #: Whether a failure comes from the precision, and not from a fault.
    precision_is_cause: bool = False
    #: Sentences for people.
    note: str = ""


@dataclass(frozen=True)
class ModelResult:
    name: str
    passed: bool
    provider_nodes: int
    cpu_nodes: int
    #: The largest difference from the CPU's outputs, as a share of their largest magnitude.
    #: None when there were no numbers to compare.
    error: float | None
    tolerance: float
    message: str = ""
    divergence: Divergence | None = None
    judgement: Judgement | None = None

    def judged(self, error: float, reference: str = "the CPU's") -> Self:
        if error <= self.tolerance:
            return replace(self, passed=True, error=error)
        allowed = f"where {self.tolerance:g} is allowed"
        message = f"wrong numbers: off {reference} by {error:.2g}, {allowed}"
        return replace(self, error=error, message=message)


@dataclass(frozen=True)
class SmokeResult:
    status: Literal["passed", "failed", "compiled only"]
    ran_on: Literal["hardware", "emulated", "none"]
    device: str = ""
    ort_version: str = ""
    #: Why the status is not "passed".
    message: str = ""
    models: tuple[ModelResult, ...] = ()
    #: The device's sentence on a faster and less exact option, if it has one.
    speed_hint: str = ""

    @classmethod
    def from_dict(cls, fields: Mapping[str, Any]) -> Self:
        """Undo `dataclasses.asdict`."""
        models = tuple(ModelResult(**model) for model in fields["models"])
        return cls(**{**fields, "models": models})
