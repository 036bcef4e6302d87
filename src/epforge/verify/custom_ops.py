"""The smoke test of a library of custom operators: the cases in its smoke.py."""

import importlib
import runpy
import traceback
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime

from epforge.base.arrays import Array
from epforge.base.errors import CheckError
from epforge.custom_ops import CASES_FILE, Case
from epforge.models.builder import GraphBuilder
from epforge.verify.compare import check_form, network_error
from epforge.verify.job import LOADING, Job, announce, short
from epforge.verify.result import ModelResult, SmokeResult


def run_job(job: Job) -> None:
    result = SmokeResult("failed", "none", ort_version=onnxruntime.__version__)
    job.write_result(result)
    path = Path(job.directory, CASES_FILE)
    announce(f"reading {path}")
    cases = _read_cases(path)

    announce(LOADING)
    options = onnxruntime.SessionOptions()
    if job.module:
        module = importlib.import_module(job.module)
        if module.get_library_path() != str(Path(job.library).resolve()):
            raise CheckError(f"{job.module} describes another library")
        module.register(options)
    else:
        options.register_custom_ops_library(job.library)
    if job.runs_on == "none":
        job.write_result(replace(result, status="compiled only"))
        return
    result = replace(result, ran_on=job.runs_on, device="CPU")
    job.run_models(result, cases, lambda name: _run_case(cases[name], options))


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


def _run_case(case: Case, options: Any) -> ModelResult:
    result = ModelResult(case.name, False, 0, 0, None, case.tolerance)
    try:
        model = _model_of(case)
        session = onnxruntime.InferenceSession(
            model.SerializeToString(), options, ["CPUExecutionProvider"], enable_fallback=0
        )
        result = replace(result, provider_nodes=1)
        feeds = zip(model.graph.input, case.inputs, strict=True)
        outputs = session.run(None, {value.name: np.asarray(x) for value, x in feeds})
        error = max(map(_error, outputs, map(np.asarray, case.outputs)))
    except Exception as failure:  # ORT's exceptions have no base class of their own.
        traceback.print_exc()
        return replace(result, message=short(str(failure)))
    return result.judged(error, reference="the case's")


def _error(actual: Array, expected: Array) -> float:
    check_form(actual, expected)
    if np.array_equal(actual, expected, equal_nan=expected.dtype.kind == "f"):
        return 0
    if expected.dtype.kind != "f":
        count = np.count_nonzero(actual != expected)
        raise CheckError(f"wrong numbers: {count} of {expected.size} differ from the case's")
    return network_error([actual], [expected])
