"""Judges the outputs of a whole run, and says when they cannot prove anything."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from epforge.base.errors import UsageError
from epforge.models.user.inputs import DataSet
from epforge.verify.compare import Difference, Tolerance, are_real
from epforge.verify.drift import MARGIN, Probes, drift_of
from epforge.verify.noise import permitted, rounding
from epforge.verify.original import against_original
from epforge.verify.parts import Values
from epforge.verify.result import Judgement

_FEWEST_VARIED = 16


@dataclass(frozen=True)
class Outcome:
    """For one set of inputs."""

    #: Its error is negative if no output could be compared.
    difference: Difference
    judgement: Judgement
    #: Whether the outputs are further off than rounding explains.
    differs: bool = False
    #: Why the nodes are to be judged too, even if the outputs have passed.
    doubt: str = ""


@dataclass(frozen=True)
class OutputJudge:
    tolerance: Tolerance
    #: Whether the user chose `tolerance`, which then holds whatever the model's condition is.
    is_chosen: bool
    #: Whether the device computes a float32 model's products in float16.
    lowered: bool
    #: None if the CPU's drift cannot be measured.
    probes: Probes | None

    def judge(self, data: DataSet, actual: Values, plain: Values, truth: Values | None) -> Outcome:
        """`plain` is from the CPU provider, and `truth` from the float model of --original."""
        reference = self.probes.reference(data.feeds, plain) if self.probes else plain
        others = self._other_results(data, actual, reference)
        drift = drift_of(others, reference)
        difference = self._compare(actual, reference, drift, _against_cpu(data))
        outcome = self._outcome(difference, drift, reference)
        if truth is not None:
            # The outputs that the float model lacks must still be right.
            rest = {name: each for name, each in reference.items() if name not in truth}
            problem = self._compare(actual, rest, drift, _against_cpu(data)).problem
            on_cpu = [reference, *filter(None, others)]
            outcome = self._by_original(outcome, actual, on_cpu, truth, problem)
        elif not difference.problem:
            outcome = self._by_tolerance_alone(outcome, data, actual, reference, drift)
        if outcome.difference.problem:
            return outcome

        explained = {} if self.is_chosen else drift
        stored = self._compare(actual, data.expected, explained, f"against {data.name}")
        if not stored.problem:
            return outcome
        hint = "The CPU's outputs agree with the provider's, so check the stored ones"
        return replace(outcome, difference=replace(stored, problem=f"{stored.problem}. {hint}"))

    def _other_results(
        self, data: DataSet, actual: Values, reference: Values
    ) -> list[Values | None]:
        """Those under greater noise count only where they explain what the first ones do not."""
        if not (probes := self.probes):
            return []

        def explain(others: list[Values | None]) -> bool:
            return not self._compare(actual, reference, drift_of(others, reference), "").problem

        if explain(first := probes.shaken(data.feeds, rounding(self.lowered))):
            return first
        more = probes.shaken(data.feeds, permitted(self.lowered)) + probes.optimised(data.feeds)
        return first + more if explain(first + more) else first

    def _by_original(
        self, outcome: Outcome, actual: Values, on_cpu: list[Values], truth: Values, problem: str
    ) -> Outcome:
        rtol = self.tolerance.rtol if self.is_chosen else None
        difference, cpu_error = against_original(actual, on_cpu, truth, rtol)
        difference = replace(difference, problem=difference.problem or problem)
        note = f"The error is against the float model, from which the CPU is {cpu_error:.2g} off."
        note = f"{note} {outcome.judgement.note}".rstrip()
        judgement = replace(outcome.judgement, cpu_error=cpu_error, note=note)
        # A float model that is far from the CPU's results would let any error pass.
        doubt = outcome.doubt or "the outputs differ from the CPU's" * outcome.differs
        return Outcome(difference, judgement, bool(difference.problem), doubt)

    def _outcome(
        self, difference: Difference, drift: Mapping[str, float], reference: Values
    ) -> Outcome:
        most = max(drift.values(), default=0)
        is_ill = not self.is_chosen and MARGIN * most > self.tolerance.rtol
        note = doubt = ""
        if is_ill:
            why = f"rounding-sized changes {_effect(most)} on the CPU"
            why = "it draws random numbers" if self.probes and self.probes.is_random else why
            doubt = f"the model is too ill-conditioned to judge as a whole: {why}"
            note = f"T{doubt[1:]}."
        elif _could_hide_faults(reference, self.tolerance.rtol):
            doubt = "the outputs agree, but they are too nearly constant to prove much"
        known = most if self.probes and math.isfinite(most) else None
        judgement = Judgement(known, is_ill, note=note)
        return Outcome(difference, judgement, bool(difference.problem), doubt)

    def _by_tolerance_alone(
        self,
        outcome: Outcome,
        data: DataSet,
        actual: Values,
        reference: Values,
        drift: Mapping[str, float],
    ) -> Outcome:
        """The drift does not excuse what the user's own tolerance, or own precision, rules out."""
        if not (self.probes and (self.is_chosen or self.lowered)):
            return outcome
        strict = self._compare(actual, reference, {}, _against_cpu(data))
        if not strict.problem:
            return replace(outcome, difference=strict) if self.is_chosen else outcome
        effect, judgement = _effect(max(drift.values())), outcome.judgement
        in_single = drift
        if self.lowered:
            in_single = drift_of(self.probes.shaken(data.feeds, rounding(False)), reference)
        if self.lowered and MARGIN * max(in_single.values()) <= self.tolerance.rtol:
            judgement = replace(judgement, precision_is_cause=True, note="")
            reason = (
                f"Precision is the cause: the device computes products in float16, and such "
                f"roundings {effect} on the CPU too. Use float32, or give a greater --rtol"
            )
        elif self.is_chosen:
            reason = f"The tolerance is too tight: rounding-sized changes {effect} on the CPU too"
        else:
            return outcome
        failure = replace(strict, problem=f"{strict.problem}. {reason}")
        return Outcome(failure, judgement, False, reason)

    def _compare(
        self, actual: Values, reference: Values, drift: Mapping[str, float], how: str
    ) -> Difference:
        worst = Difference(-1, self.tolerance.rtol)
        for name, expected in reference.items():
            if name not in actual:
                message = f"The stored outputs have {name!r}, but the model has no such output."
                raise UsageError(message)
            difference = self._compare_one(actual[name], expected, MARGIN * drift.get(name, 0))
            if difference.problem:
                problem = f"wrong numbers {how}: the output {name!r} {difference.problem}"
                return replace(difference, problem=problem)
            worst = max(worst, difference, key=lambda each: each.error)
        return worst

    def _compare_one(self, actual: Any, expected: Any, explained: float) -> Difference:
        difference = self.tolerance.compare(actual, expected)
        if difference.problem and _is_flattened(actual, expected):
            return difference
        if math.isinf(explained):
            if _form_of(actual) != _form_of(expected):
                return difference
            if _has_nan(actual) and not _has_nan(expected):
                return Difference(1, self.tolerance.rtol, "is not finite, but the CPU's is")
            return Difference(-1, self.tolerance.rtol)
        if difference.problem or (not self.is_chosen and explained > self.tolerance.rtol):
            wider = Tolerance(explained, None).compare(actual, expected)
            return difference if wider.problem and wider.allowed < difference.allowed else wider
        return difference


def _against_cpu(data: DataSet) -> str:
    return f"against the CPU, with {data.name}"


def _effect(drift: float) -> str:
    if math.isinf(drift):
        return "give its outputs other shapes, labels or NaNs"
    return f"move its outputs by {drift:.2g} of their largest value"


def _form_of(output: Any) -> object:
    """What no rounding changes."""
    return (output.dtype, output.ndim) if isinstance(output, np.ndarray) else None


def _has_nan(output: Any) -> bool:
    return are_real(output) and not np.isfinite(output).all()


def _is_flattened(actual: Any, expected: Any) -> bool:
    """No rounding makes a varied output constant, but memory that nothing has written does."""
    if not are_real(actual, expected) or actual.size < _FEWEST_VARIED:
        return False
    first = actual.flat[0]
    return bool((actual == first).all() and np.count_nonzero(expected != first) > expected.size / 2)


def _could_hide_faults(outputs: Values, rtol: float) -> bool:
    """As labels do, a saturated Softmax, or logits beside a huge masked one."""

    def is_telling(output: Any) -> bool:
        sizes = np.abs(output[np.isfinite(output) & (output != 0)])
        if not sizes.size or sizes.min() == sizes.max():
            return False
        return bool(np.count_nonzero(sizes > rtol * sizes.max()) > sizes.size / 2)

    reals = [each for each in outputs.values() if are_real(each) and each.size]
    return not reals or not all(map(is_telling, reals))
