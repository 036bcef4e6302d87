"""Decide whether a run's outputs are right."""

from collections.abc import Sequence
from dataclasses import dataclass

from epforge.base.arrays import Array
from epforge.conformance.arithmetic import output_bounds
from epforge.conformance.bounds import check_within
from epforge.conformance.case import Case, Run
from epforge.conformance.tolerance import tolerance_for
from epforge.verify.compare import check_close


@dataclass(frozen=True)
class Judge:
    case: Case
    #: That of the device.
    precision: str = "fp32"
    #: The operators that the provider took.
    placed: Sequence[str] = ()

    def check(self, run: Run, outputs: Sequence[Array]) -> None:
        """A run that has both expected outputs and bounds must satisfy both."""
        case = self.case
        if run.expected or not case.bounded:
            tolerance = tolerance_for(case, self.precision, self.placed)
            for actual, expected in zip(outputs, run.expected, strict=True):
                check_close(actual, expected, tolerance, case.steps)
        if case.bounded:
            allowed = output_bounds(case.model, run.feeds, self.precision)
            for actual, bounds in zip(outputs, allowed, strict=False):
                check_within(actual, bounds)
