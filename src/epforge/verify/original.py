"""Judges a quantised model's outputs by the float model that it was made from."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from onnx import helper

from epforge.base.errors import UsageError
from epforge.base.text import short
from epforge.models.user.decoding import step_values
from epforge.models.user.file import load_model, opening_error, ort_message
from epforge.models.user.shapes import required_inputs
from epforge.smoke.plugin import open_on_cpu
from epforge.verify.compare import NETWORK_TOLERANCE, Difference, are_real, relative_error
from epforge.verify.parts import Values, run_named

#: Two right quantised results differ by their rounding, so their errors differ a little too.
_MARGIN = 1.1
#: With few outputs they differ by more, and the spread among the CPU's own errors shows how much.
_SPREADS = 3
_HINT = "Give --original the float model that --model was made from."


def run_original(path: Path, sets: Sequence[Values], outputs: Values) -> list[Values]:
    """Its real-valued outputs for each set of feeds, under the names that `outputs` has."""
    inputs = {v.name: v.type.tensor_type.elem_type for v in required_inputs(load_model(path))}
    try:
        session = open_on_cpu(path)
    except Exception as error:  # ORT's exceptions have no base class of their own.
        raise UsageError(opening_error(path, error).message, _HINT) from None
    truths = []
    for feeds in sets:
        try:
            truth = run_named(session, _feeds_for(inputs, feeds))
        except Exception as error:
            message = f"The model {path} of --original fails on the CPU: {ort_message(error)}"
            raise UsageError(short(message), _HINT) from None
        if truth.keys().isdisjoint(outputs):
            truth = dict(zip(outputs, truth.values(), strict=False))
        truths.append({n: each for n, each in truth.items() if are_real(each, outputs.get(n))})
    if not all(truths):
        raise UsageError(f"{path} has no output of real numbers in common with the model.", _HINT)
    return truths


def _feeds_for(inputs: dict[str, int], feeds: Values) -> Values:
    """A decoder from another exporter may want positions too."""
    shapes = {name: np.shape(each) for name, each in feeds.items()}
    feeds = step_values({"position_ids": shapes.get("input_ids", ()), **shapes}) | feeds
    return {
        name: np.array(feeds[name], helper.tensor_dtype_to_np_dtype(element_type))
        for name, element_type in inputs.items()
        if name in feeds
    }


def against_original(
    actual: Values, on_cpu: Sequence[Values], truth: Values, rtol: float | None
) -> tuple[Difference, float]:
    """With the CPU's own error. `on_cpu` has its plain results, and then its probes."""
    for name, expected in truth.items():
        if (shape := on_cpu[0][name].shape) != expected.shape:
            raise UsageError(
                f"The output {name!r} is {list(shape)}, but {list(expected.shape)} in --original.",
                _HINT,
            )

    def error_of(outputs: Values) -> float:
        results = [outputs[name] for name in truth]
        if any(outputs[name].shape != each.shape for name, each in truth.items()):
            return float("nan")
        wide = [[each.astype(np.float64) for each in side] for side in (results, truth.values())]
        return relative_error(wide[:1], wide[1:])

    error, cpu_errors = error_of(actual), [error_of(each) for each in on_cpu]
    if not np.isfinite(cpu_errors[0]):
        raise UsageError("--original can judge only finite outputs.", "Leave it out.")
    least, most = float(np.nanmin(cpu_errors)), float(np.nanmax(cpu_errors))
    allowed = _MARGIN * most + _SPREADS * (most - least)
    allowed += NETWORK_TOLERANCE["fp32"] if rtol is None else rtol
    problem = ""
    if not error <= allowed:
        problem = (
            f"wrong numbers: off the float model's by {error:.2g}, where ONNX Runtime's CPU "
            f"provider is off by {cpu_errors[0]:.2g}"
        )
    return Difference(error if np.isfinite(error) else 1, allowed, problem), cpu_errors[0]
