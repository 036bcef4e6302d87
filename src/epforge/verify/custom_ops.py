"""The smoke test of a library of custom operators: the cases in its smoke.py."""

import runpy
import traceback
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx

from epforge.base.arrays import Array
from epforge.base.child import announce
from epforge.base.errors import CheckError
from epforge.base.text import short
from epforge.custom_ops import CASES_FILE, Case
from epforge.models.builder import GraphBuilder
from epforge.runtime.libraries import LOADING
from epforge.smoke.plugin import ORT_VERSION, open_on_cpu, register_custom_ops
from epforge.verify.compare import Tolerance, check_form, network_error
from epforge.verify.job import Job, run_models
from epforge.verify.result import ModelResult, SmokeResult


def run_job(job: Job) -> Iterator[SmokeResult]:
    result = SmokeResult("failed", "none", ort_version=ORT_VERSION)
    yield result
    path = Path(job.directory, CASES_FILE)
    announce(f"reading {path}")
    cases = _read_cases(path)

    announce(LOADING)
    register_custom_ops(Path(job.library), job.module)
    if job.runs_on == "none":
        yield replace(result, status="compiled only")
        return
    result = replace(result, ran_on=job.runs_on, device="CPU")
    yield from run_models(result, cases, lambda name: _run_case(cases[name]))


def _read_cases(path: Path) -> dict[str, Case]:
    function = runpy.run_path(str(path)).get("cases")
    cases = list(function()) if function else []
    if not cases or not all(isinstance(case, Case) for case in cases):
        raise SystemExit("it must define cases(), which gives epforge.custom_ops.Case objects")
    named = {case.name: case for case in cases}
    if len(named) < len(cases):
        raise SystemExit("two of its cases have the same name")
    return named


def _model_of(case: Case) -> onnx.ModelProto:
    g = GraphBuilder(case.name, opset=17)
    inputs = [g.input(f"input_{i}", x.shape, x.dtype) for i, x in enumerate(case.inputs)]
    outputs = g.multi_op(case.operator, len(case.outputs), *inputs, **case.attributes)
    for output, expected in zip(outputs, case.outputs, strict=True):
        g.output(output, None, expected.dtype)
    model = g.model()
    model.graph.node[0].domain = case.domain
    model.opset_import.add(domain=case.domain, version=case.opset)
    return model


def _run_case(case: Case) -> ModelResult:
    result = ModelResult(case.name, False, 0, 0, None, case.tolerance)
    try:
        model = _model_of(case)
        session = open_on_cpu(model, optimize=True)
        result = replace(result, provider_nodes=1)
        feeds = zip(model.graph.input, case.inputs, strict=True)
        outputs = session.run({value.name: np.asarray(x) for value, x in feeds})
        error = max(map(_error, outputs, map(np.asarray, case.outputs)))
    except Exception as failure:  # ORT's exceptions have no base class of their own.
        traceback.print_exc()
        return replace(result, message=short(str(failure)))
    return result.judged(error, reference="the case's")


def _error(actual: Array, expected: Array) -> float:
    check_form(actual, expected)
    if not (problem := Tolerance(0, 0).compare(actual, expected).problem):
        return 0
    if expected.dtype.kind != "f":
        raise CheckError(f"wrong numbers: an output {problem}")
    return network_error([actual], [expected])
