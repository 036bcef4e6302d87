"""The inputs that `smoke --model` runs, and the outputs of ORT's CPU provider for them."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import onnx

from epforge.base.errors import CheckError, UsageError
from epforge.base.text import printable, short
from epforge.models.user.file import opening_error, ort_message
from epforge.models.user.inputs import DataSet, read_inputs, seeded_inputs
from epforge.models.user.listing import described, list_inputs
from epforge.models.user.shapes import input_shapes
from epforge.smoke.plugin import Session, open_on_cpu
from epforge.verify.parts import Values, run_named
from epforge.verify.trial import Trial

#: Assumed for a model that fails at the usual length, as one that pads or strides a signal does.
_LONGER = (256, 512)


@dataclass(frozen=True)
class References:
    sets: list[DataSet]
    outputs: list[Values]
    #: As `data_sets` takes it.
    length: int | None


def data_sets(model: onnx.ModelProto, trial: Trial, length: int | None = None) -> list[DataSet]:
    """Seeded ones are at both ends of any ranges. `length` is as in `Hints`."""
    if trial.inputs:
        return read_inputs(model, trial.inputs)
    sets = []
    for hints in replace(trial.subject.hints, length=length).ends():
        feeds = seeded_inputs(model, hints, trial.seed)
        shapes = list_inputs(described({name: each.shape for name, each in feeds.items()}))
        sets.append(DataSet(f"seeded inputs ({printable(shapes)})", feeds, {}))
    return sets


def references(model: onnx.ModelProto, trial: Trial) -> References:
    sets = data_sets(model, trial)
    try:
        session = open_on_cpu(trial.subject.path)
    except Exception as error:  # ORT's exceptions have no base class of their own.
        failure = opening_error(trial.subject.path, error)
        if isinstance(failure, CheckError):
            raise UsageError(f"There is no reference to compare with. {failure.message}") from None
        raise failure from None
    hint = "Check the inputs." if trial.inputs else "Give --shape, --dim or --inputs."
    try:
        return References(sets, [_run(session, data, hint) for data in sets], None)
    except UsageError:
        shapes = {} if trial.inputs else input_shapes(model, trial.subject.hints)
        for length in _LONGER if any(each.assumed for each in shapes.values()) else ():
            try:
                sets = data_sets(model, trial, length)
                return References(sets, [_run(session, data, hint) for data in sets], length)
            except UsageError:
                continue
        raise


def _run(session: Session, data: DataSet, hint: str) -> Values:
    try:
        outputs = run_named(session, data.feeds)
    except Exception as error:  # ORT's exceptions have no base class of their own.
        message = f"The model fails on the CPU with {data.name}: {ort_message(error)}"
        raise UsageError(short(message), hint) from None
    if all(map(_is_void, outputs.values())):
        message = f"With {data.name} every output is NaN or empty on the CPU, which proves nothing."
        raise UsageError(message, hint)
    return outputs


def _is_void(output: Any) -> bool:
    array = np.asarray(output) if isinstance(output, np.ndarray) else np.zeros(1)
    return array.size == 0 or (array.dtype.kind == "f" and bool(np.isnan(array).all()))
