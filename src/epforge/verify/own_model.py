"""Runs a user's model on the provider and on ORT's CPU provider, and compares the outputs."""

from dataclasses import replace
from pathlib import Path

import onnx

from epforge.base.child import announce
from epforge.base.errors import EpforgeError
from epforge.base.text import short
from epforge.models.user.file import open_subject, opening_error, ort_message
from epforge.models.user.graphs import all_nodes, stored_tensors
from epforge.models.user.inputs import DataSet
from epforge.models.user.offered import offer
from epforge.smoke.plugin import ORT_VERSION, PlacementError, Plugin, Session
from epforge.verify.compare import NETWORK_TOLERANCE, Tolerance
from epforge.verify.data_sets import References, references
from epforge.verify.drift import Probes
from epforge.verify.inference import first_refusal
from epforge.verify.noise import rounds_to_bytes
from epforge.verify.original import run_original
from epforge.verify.outputs import Outcome, OutputJudge
from epforge.verify.parts import Values, run_named
from epforge.verify.pieces import is_quantiser
from epforge.verify.result import ModelResult
from epforge.verify.trial import Trial
from epforge.verify.verdict import Suspicion, Verdict

_HALF_TYPES = {onnx.TensorProto.FLOAT16, onnx.TensorProto.BFLOAT16}


def check(plugin: Plugin, folder: Path, trial: Trial) -> Verdict:
    model = open_subject(trial.subject)
    lowered = plugin.precision_with(trial.subject.options) == "fp16"
    quantises = _quantises(model)
    tolerance = _tolerance(trial, is_coarse=lowered or quantises or _is_half(model))
    announce("running the model on the CPU")
    cpu = references(model, trial)
    del model
    truths: list[Values | None] = [None] * len(cpu.sets)
    if trial.original:
        truths[:] = run_original(trial.original, [each.feeds for each in cpu.sets], cpu.outputs[0])

    announce("running the model on the provider")
    result = ModelResult(trial.subject.path.name, False, 0, 0, None, tolerance.rtol)
    result, outputs = _run_on_provider(plugin, folder, trial, cpu, result)
    verdict = Verdict(result, plugin.chip, ORT_VERSION, plugin.speed_hint(trial.subject.options))
    if result.message:
        return verdict

    announce("measuring how far rounding moves the outputs")
    is_chosen = trial.rtol is not None or trial.atol is not None
    runs = list(zip(cpu.sets, outputs, cpu.outputs, truths, strict=True))
    judge, doubt = OutputJudge(tolerance, is_chosen, lowered, None), "the outputs agree"
    try:
        probes = Probes(trial.subject, offer(plugin, trial.subject, folder))
        outcomes, remark = _outcomes(replace(judge, probes=probes), runs), ""
    except Exception as error:  # ORT's exceptions have no base class of their own.
        remark = short(f"How far rounding moves the outputs is unknown: {ort_message(error)}")
        outcomes = _outcomes(judge, runs)
    if hides_faults := quantises and not is_chosen and not remark:
        doubt += ", but quantisation hides small faults"
    if hides_faults or trial.by_node:
        outcomes = [replace(each, doubt=each.doubt or doubt) for each in outcomes]
    result = _summary(result, outcomes, remark)
    return replace(verdict, model=result, suspect=_suspect(outcomes, cpu))


def _tolerance(trial: Trial, *, is_coarse: bool) -> Tolerance:
    if trial.rtol is not None or trial.atol is not None:
        return Tolerance(trial.rtol or 0, trial.atol)
    return Tolerance(NETWORK_TOLERANCE["fp16" if is_coarse else "fp32"], None)


def _is_half(model: onnx.ModelProto) -> bool:
    """Whether it computes anything in 16 bits."""
    types = {value.type.tensor_type.elem_type for value in model.graph.input}
    types |= {tensor.data_type for tensor in stored_tensors(model)}
    nodes = all_nodes(model.graph.node)
    types |= {each.i for node in nodes for each in node.attribute if each.name == "to"}
    return not _HALF_TYPES.isdisjoint(types)


def _quantises(model: onnx.ModelProto) -> bool:
    return any(is_quantiser(n) or rounds_to_bytes(n) for n in all_nodes(model.graph.node))


def _run_on_provider(
    plugin: Plugin, folder: Path, trial: Trial, cpu: References, result: ModelResult
) -> tuple[ModelResult, list[Values]]:
    """All sets run in one session. After a failure, the result has a message."""
    report_file = folder / "placement.json"
    try:
        session = _open(plugin, trial, report_file)
        placement, problem = session.placement, ""
    except PlacementError as failure:
        placement, problem = failure.placement, _describe_fallback(failure, report_file)
    nodes = len(placement.provider_nodes), len(placement.cpu_nodes + placement.custom_nodes)
    result = replace(result, provider_nodes=nodes[0], cpu_nodes=nodes[1], message=problem)
    outputs = []
    for data in () if problem else cpu.sets:
        try:
            outputs.append(run_named(session, data.feeds))
        except Exception as error:  # ORT's exceptions have no base class of their own.
            return replace(result, message=short(f"with {data.name}: {ort_message(error)}")), []
    return result, outputs


def _outcomes(
    judge: OutputJudge, runs: list[tuple[DataSet, Values, Values, Values | None]]
) -> list[Outcome]:
    """Up to the first failure."""
    outcomes = []
    for run in runs:
        outcomes.append(judge.judge(*run))
        if outcomes[-1].difference.problem:
            break
    return outcomes


def _summary(result: ModelResult, outcomes: list[Outcome], remark: str) -> ModelResult:
    worst = max(outcomes, key=lambda each: each.difference.rank)
    difference, judgement = worst.difference, worst.judgement
    if not difference.problem:
        judgements = [judgement, *(each.judgement for each in outcomes)]
        judgement = max(judgements, key=lambda each: each.ill_conditioned)
    return replace(
        result,
        passed=not difference.problem,
        error=difference.error if difference.error >= 0 else None,
        tolerance=difference.allowed,
        message=difference.problem,
        judgement=replace(judgement, note=f"{judgement.note} {remark}".strip()),
    )


def _suspect(outcomes: list[Outcome], cpu: References) -> Suspicion | None:
    last = outcomes[-1]
    places = [place for place, each in enumerate(outcomes) if each.doubt or each.differs]
    if last.difference.problem:
        places = places[-1:] if last.doubt or last.differs else []
    if not places:
        return None
    return Suspicion(tuple(places), last.differs, outcomes[places[0]].doubt, cpu.length)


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
    message = short(failure.message + first_refusal(report_file, failure.placement))
    return f"{message}. `epforge explain` shows all such nodes{allow}"
