"""Runs a user's model on the provider and on ORT's CPU provider, and compares the outputs."""

from collections.abc import Mapping
from copy import deepcopy
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from epforge.base.child import announce
from epforge.base.errors import CheckError, EpforgeError, UsageError
from epforge.base.text import short
from epforge.models.user.file import open_subject, opening_error, ort_message
from epforge.models.user.graphs import all_nodes, stored_tensors
from epforge.models.user.inputs import DataSet, read_inputs, seeded_inputs
from epforge.smoke.plugin import ORT_VERSION, PlacementError, Plugin, Session, open_on_cpu
from epforge.verify.compare import LOWER_PRECISION, NETWORK_TOLERANCE, Difference, Tolerance
from epforge.verify.inference import first_refusal
from epforge.verify.result import ModelResult
from epforge.verify.trial import Trial, Verdict

Outputs = dict[str, Any]

_HALF_TYPES = {onnx.TensorProto.FLOAT16, onnx.TensorProto.BFLOAT16}


def prepare(plugin: Plugin, trial: Trial) -> tuple[list[DataSet], Tolerance]:
    model = open_subject(trial.subject)
    precision = plugin.precision_with(trial.subject.options)
    return _data_sets(model, trial), _tolerance(trial, model, precision)


def _tolerance(trial: Trial, model: onnx.ModelProto, precision: str) -> Tolerance:
    if trial.rtol is not None or trial.atol is not None:
        return Tolerance(trial.rtol or 0, trial.atol)
    return Tolerance(NETWORK_TOLERANCE["fp16" if _is_coarse(model) else precision], None)


def _is_coarse(model: onnx.ModelProto) -> bool:
    """Whether it computes anything in 16 bits or fewer."""
    types = {value.type.tensor_type.elem_type for value in model.graph.input}
    types |= {tensor.data_type for tensor in stored_tensors(model)}
    nodes = list(all_nodes(model.graph.node))
    types |= {each.i for node in nodes for each in node.attribute if each.name == "to"}
    quantises = any(node.op_type.endswith("QuantizeLinear") for node in nodes)
    return quantises or not _HALF_TYPES.isdisjoint(types)


def _data_sets(model: onnx.ModelProto, trial: Trial) -> list[DataSet]:
    if trial.inputs:
        return read_inputs(model, trial.inputs)
    feeds = seeded_inputs(model, trial.subject.hints, trial.seed)
    shapes = ", ".join(
        f"{name}={'x'.join(map(str, each.shape)) or 'scalar'}" for name, each in feeds.items()
    )
    return [DataSet(f"seeded inputs ({shapes})", feeds, {})]


def run_named(session: Session, feeds: Mapping[str, Any]) -> Outputs:
    names = [output.name for output in session.ort.get_outputs()]
    # ORT's own arrays would keep all of their session's memory.
    return dict(zip(names, deepcopy(session.run(feeds)), strict=True))


def check(plugin: Plugin, folder: Path, trial: Trial) -> Verdict:
    sets, tolerance = prepare(plugin, trial)
    announce("running the model on the CPU")
    references = _references(trial, sets)

    announce("running the model on the provider")
    result = ModelResult(trial.subject.path.name, False, 0, 0, None, tolerance.rtol)
    speed_hint = plugin.speed_hint(trial.subject.options)
    verdict = Verdict(result, plugin.chip, ORT_VERSION, speed_hint)
    report_file = folder / "report.json"
    try:
        session = _open(plugin, trial, report_file)
        placement, problem = session.placement, ""
    except PlacementError as failure:
        placement, problem = failure.placement, _describe_fallback(failure, report_file)
    nodes = len(placement.provider_nodes), len(placement.cpu_nodes + placement.custom_nodes)
    result = replace(result, provider_nodes=nodes[0], cpu_nodes=nodes[1])
    if problem:
        return replace(verdict, model=replace(result, message=problem))

    is_strict = trial.rtol is None and tolerance.rtol == NETWORK_TOLERANCE["fp32"]
    worst, suspect = Difference(-1, tolerance.rtol), None
    for index, (data, reference) in enumerate(zip(sets, references, strict=True)):
        try:
            outputs = run_named(session, data.feeds)
        except Exception as error:  # ORT's exceptions have no base class of their own.
            return replace(verdict, model=replace(result, message=short(ort_message(error))))
        difference = _compare(tolerance, outputs, reference, f"against the CPU, with {data.name}")
        if difference.problem and trial.subject.options and is_strict:
            difference = replace(difference, problem=f"{difference.problem}. {LOWER_PRECISION}")
        if difference.problem or all(map(_is_constant, reference.values())):
            suspect = index
        if not difference.problem:
            stored = _compare(tolerance, outputs, data.expected, f"against {data.name}")
            if stored.problem:
                hint = "The CPU's outputs agree with the provider's, so check the stored ones"
                difference = replace(stored, problem=f"{stored.problem}. {hint}")
        worst = max(worst, difference, key=lambda each: each.rank)
        if worst.problem:
            break
    result = replace(
        result,
        passed=not worst.problem,
        error=worst.error,
        tolerance=worst.allowed,
        message=worst.problem,
    )
    return replace(verdict, model=result, suspect=suspect)


def _references(trial: Trial, sets: list[DataSet]) -> list[Outputs]:
    try:
        session = open_on_cpu(trial.subject.path)
    except Exception as error:  # ORT's exceptions have no base class of their own.
        failure = opening_error(trial.subject.path, error)
        if isinstance(failure, CheckError):
            raise UsageError(f"There is no reference to compare with. {failure.message}") from None
        raise failure from None
    hint = "Check the inputs." if trial.inputs else "Give --shape, --dim or --inputs."
    references = []
    for data in sets:
        try:
            outputs = run_named(session, data.feeds)
        except Exception as error:
            message = f"The model fails on the CPU with {data.name}: {ort_message(error)}"
            raise UsageError(short(message), hint) from None
        if all(map(_is_void, outputs.values())):
            raise UsageError(
                f"With {data.name} every output is NaN or empty on the CPU, which proves nothing.",
                hint,
            )
        references.append(outputs)
    return references


def _is_void(output: Any) -> bool:
    array = np.asarray(output) if isinstance(output, np.ndarray) else np.zeros(1)
    return array.size == 0 or (array.dtype.kind == "f" and bool(np.isnan(array).all()))


def _is_constant(output: Any) -> bool:
    """Such an output, as of a saturated Softmax, would hide a fault."""
    return isinstance(output, np.ndarray) and output.size > 1 and (output == output.flat[0]).all()


def _open(plugin: Plugin, trial: Trial, report_file: Path) -> Session:
    subject = trial.subject
    options = {**subject.options, "report_file": str(report_file)}
    allow_cpu = trial.allow_fallback or bool(subject.custom_ops)
    try:
        session = plugin.open(
            subject.path, options=options, optimize=subject.optimize, allow_cpu=allow_cpu
        )
    except EpforgeError:
        raise
    except Exception as error:  # ORT's exceptions have no base class of their own.
        raise opening_error(subject.path, error) from None
    placement = session.placement
    if not placement.partitions or (placement.cpu_nodes and not trial.allow_fallback):
        raise PlacementError(placement)
    return session


def _describe_fallback(failure: PlacementError, report_file: Path) -> str:
    allow = ", and --allow-fallback allows them" if failure.placement.partitions else ""
    message = short(failure.message + first_refusal(report_file))
    return f"{message}. `epforge explain` shows all such nodes{allow}"


def _compare(tolerance: Tolerance, outputs: Outputs, reference: Outputs, how: str) -> Difference:
    worst = Difference(0, tolerance.rtol)
    for position, (name, expected) in enumerate(reference.items()):
        if name not in outputs:
            raise UsageError(f"The stored outputs have {name!r}, but the model has no such output.")
        difference = tolerance.compare(outputs[name], expected)
        if difference.problem:
            problem = f"wrong numbers {how}: the output {name!r} {difference.problem}"
            return replace(difference, problem=problem)
        if position == 0 or difference.error > worst.error:
            worst = difference
    return worst
