"""The suite's own cases and expected values, checked without any provider."""

import functools

import numpy as np
import pytest
from onnx.reference import ReferenceEvaluator

from epforge.base.errors import CheckError
from epforge.conformance.onnx_cases import onnx_cases
from epforge.conformance.quantized import quantized_cases
from epforge.conformance.random_cases import random_case, random_cases
from epforge.conformance.reference import evaluate_window, newest_opset
from epforge.conformance.tolerance import tolerance_for
from epforge.conformance.window_reference import WINDOW_OPERATORS
from epforge.smoke.plugin import open_on_cpu
from epforge.verify.compare import check_close


@pytest.mark.parametrize("operator", WINDOW_OPERATORS)
def test_window_reference_gives_onnx_published_outputs(operator):
    cases = [case for case in onnx_cases() if case.operator == operator]
    assert len(cases) > 5
    for case in cases:
        [run] = case.runs
        actual = evaluate_window(case.model, run.feeds)
        check_close(actual, run.expected[0], tolerance_for(case, "fp32"))


@pytest.mark.parametrize("operator", WINDOW_OPERATORS)
def test_window_reference_agrees_with_the_cpu_but_for_same_padding(operator):
    compared = 0
    for case in random_cases(operator):
        if any(a.s.startswith(b"SAME") for a in case.model.graph.node[0].attribute):
            continue
        session = open_on_cpu(case.model)
        for run in case.runs:
            check_close(session.run(run.feeds)[0], run.expected[0], tolerance_for(case, "fp32"))
        compared += 1
    assert compared > 100


def test_cases_of_a_newer_opset_are_lowered():
    opsets = [c.model.opset_import[0].version for c in onnx_cases() if c.operator == "Gemm"]
    assert len(opsets) > 20
    assert max(opsets) <= newest_opset()


def test_onnx_cases_have_weights_as_inputs_and_as_constants():
    cases = {case.name: case.model.graph for case in onnx_cases()}
    as_inputs = cases["test_basic_conv_with_padding"]
    as_constants = cases["test_basic_conv_with_padding-constants"]
    assert (len(as_inputs.input), len(as_inputs.initializer)) == (2, 0)
    assert (len(as_constants.input), len(as_constants.initializer)) == (1, 1)


def test_random_cases_are_repeatable():
    first, second = random_case("Conv", 7), random_case("Conv", 7)
    assert first.model == second.model
    np.testing.assert_equal(dict(first.runs[1].feeds), dict(second.runs[1].feeds))


def test_random_cases_reach_the_awkward_forms():
    seen = set()
    for case in (*random_cases("Add"), *random_cases("Slice"), *random_cases("Pad")):
        graph = case.model.graph
        arrays = [array for run in case.runs for array in run.feeds.values()]
        shapes = {tuple(array.shape for array in run.feeds.values()) for run in case.runs}
        results = {run.expected[0].shape for run in case.runs}
        forms = {
            "rank 0": any(array.ndim == 0 for array in arrays),
            "empty": any(array.size == 0 for array in arrays),
            "NaN": any(np.isnan(array).any() for array in arrays),
            "constant": bool(graph.initializer),
            "unknown rank": any(not x.type.tensor_type.HasField("shape") for x in graph.input),
            "several shapes": len(shapes) > 1,
            "one shape, several results": len(shapes) == 1 and len(results) > 1,
            "old attributes": any(a.name == "starts" for a in graph.node[0].attribute),
            "float16": any(array.dtype == np.float16 for array in arrays),
        }
        seen |= {form for form, present in forms.items() if present}
    assert seen == set(forms)


@pytest.mark.parametrize(
    ("actual", "expected"),
    [
        (np.float32([1.001]), np.float32([1])),
        (np.float32([np.nan]), np.float32([1])),
        (np.float32([1]), np.float32([np.nan])),
        (np.float32([3e38]), np.float32([np.inf])),
        (np.float32([-np.inf]), np.float32([np.inf])),
        (np.float16([1]), np.float32([1])),
        (np.float32([1]), np.float32([[1]])),
        (np.zeros((0, 2)), np.zeros((2, 0))),
        (np.int64([2**60]), np.int64([2**60 + 1])),
        (np.array(True), np.array(False)),
    ],
    ids=repr,
)
def test_a_difference_is_caught(actual, expected):
    check_close(expected, expected, 1e-4)
    with pytest.raises(CheckError):
        check_close(actual, expected, 1e-4)


def test_a_device_of_low_precision_is_excused_only_its_matrix_products():
    def tolerances(operator):
        case = next(
            case
            for case in random_cases(operator)
            if case.runs[0].feeds and case.runs[0].expected[0].dtype == np.float32
        )
        return tolerance_for(case, "fp32"), tolerance_for(case, "fp16")

    assert tolerances("MatMul") == (2e-5, 4e-3)
    assert tolerances("Exp") == (2e-5, 2e-5)
    assert tolerances("Transpose") == (0, 0)


def test_the_cpu_passes_the_quantised_cases_when_it_fuses_nothing():
    """Their expected values are computed without any of ORT's quantised operators."""
    operators = set()
    for case in quantized_cases(share=0.5):
        kinds = {node.op_type for node in case.model.graph.node}
        if "MatMulInteger" in kinds:  # ORT's saturates on some processors.
            run_model = functools.partial(ReferenceEvaluator(case.model).run, None)
        elif any(a.s.startswith(b"SAME") for node in case.model.graph.node for a in node.attribute):
            continue
        else:
            run_model = open_on_cpu(case.model).run
        for run in case.runs:
            for actual, expected in zip(run_model(dict(run.feeds)), run.expected, strict=True):
                check_close(actual, expected, tolerance_for(case, "fp32"), case.steps)
        operators |= kinds
    assert {"Conv", "Gemm", "Concat", "Relu", "Clip", "MatMulInteger"} <= operators


def test_one_step_excuses_neither_two_steps_nor_truncation():
    exact = np.random.default_rng(0).uniform(0, 250, 200)
    expected = np.rint(exact).astype(np.uint8)
    check_close(np.rint(exact + 0.05).astype(np.uint8), expected, 0, steps=1)
    for actual in (exact.astype(np.uint8), expected + np.eye(1, 200, dtype=np.uint8)[0] * 2):
        with pytest.raises(CheckError):
            check_close(actual, expected, 0, steps=1)
