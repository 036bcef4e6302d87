"""The bounds that judge an output: sound arithmetic passes them, and planted faults do not."""

import collections
import dataclasses
import itertools
import re

import numpy as np
import onnx
import pytest
from numpy.lib.stride_tricks import sliding_window_view

from epforge.base.errors import CheckError
from epforge.conformance.arithmetic import RULES, output_bounds
from epforge.conformance.bounds import check_within
from epforge.conformance.case import Case, Run
from epforge.conformance.hard_cases import hard_cases
from epforge.conformance.judge import Judge
from epforge.conformance.long_cases import long_cases
from epforge.conformance.onnx_cases import onnx_cases
from epforge.conformance.random_cases import random_cases
from epforge.conformance.reference import with_constants
from epforge.conformance.scaled_cases import scaled_cases
from epforge.smoke.plugin import lacks_kernel, open_on_cpu

#: ORT's CPU provider drops NaN in these. Its resizing spreads what is not finite to other channels.
WRONG_ON_CPU = {
    **dict.fromkeys(["GlobalMaxPool", "MaxPool", "ReduceMax", "ReduceMin", "Sign"], np.isnan),
    **dict.fromkeys(["ScatterElements", "ScatterND"], np.isnan),
    **dict.fromkeys(["Resize", "Upsample"], lambda x: ~np.isfinite(x)),
    # One of its kernels gives zeros for a query whose scores are all NaN.
    "com.microsoft:GroupQueryAttention": np.isnan,
    # It slides one sum along the channels, and an outlier that has left still shows in that.
    "LRN": lambda x: ~(abs(x) < 100),
    # These overflow before their results do.
    "ReduceLogSumExp": lambda x: ~(abs(x) < 100),
    "STFT": lambda x: ~(abs(x) < 1e30),
}


def cpu_runs(cases):
    """Each run that ORT's CPU provider can do, with its outputs."""
    for case in cases:
        # ORT rejects some forms of SAME padding.
        if any(a.s.startswith(b"SAME") for a in case.model.graph.node[0].attribute):
            continue
        try:
            session = open_on_cpu(case.model)
        except Exception as error:
            if not lacks_kernel(error):
                raise
            continue
        is_wrong = WRONG_ON_CPU.get(case.operator)
        for run in case.runs:
            tensors = with_constants(case.model, run.feeds).values()
            if not (is_wrong and any(is_wrong(x).any() for x in tensors)):
                yield case, run, session.run(run.feeds)


def passes(case, run, outputs, precision="fp32"):
    try:
        Judge(case, precision).check(run, outputs)
    except CheckError:
        return False
    return True


def spoiled(y):
    """Off by more than float16's rounding, and by little more."""
    if y.dtype.kind == "f":
        with np.errstate(over="ignore"):
            return np.asarray(y * 1.03, y.dtype)
    return np.asarray(~y)


@pytest.mark.parametrize("operator", sorted(RULES))
def test_the_cpu_provider_passes_and_would_fail_if_it_were_a_little_off(operator):
    ordinary = itertools.islice(random_cases(operator), 40)
    if operator in ("LRN", "ReduceLogSumExp", "com.microsoft:GatherBlockQuantized"):
        # They have few hard runs that ORT gets right, so ordinary ones are judged by bounds too.
        ordinary = (
            dataclasses.replace(case, runs=[Run(run.feeds) for run in case.runs])
            for case in ordinary
            if case.bounded
        )
    caught = []
    for case, run, outputs in cpu_runs(itertools.chain(hard_cases(operator), ordinary)):
        Judge(case).check(run, outputs)
        if not run.expected and np.any(np.isfinite(outputs[0]) & (abs(outputs[0]) > 0.1)):
            caught.append(not passes(case, run, [spoiled(outputs[0]), *outputs[1:]]))
    assert len(caught) > 30
    assert np.mean(caught) > 0.7


@pytest.mark.parametrize(
    "operator", ["Conv", "LayerNormalization", "MatMul", "ReduceMean", "Resize", "Softmax"]
)
def test_the_cpu_provider_passes_along_long_axes(operator):
    verdicts = [passes(*each) for each in cpu_runs(long_cases(operator))]
    assert len(verdicts) > 10
    assert all(verdicts)


@pytest.mark.parametrize("operator", ["Conv", "ConvTranspose", "Gemm", "MatMul"])
def test_the_cpu_provider_passes_with_elements_of_many_sizes(operator):
    assert [passes(*each) for each in cpu_runs(scaled_cases(operator))] == [True] * 5


def test_a_long_sum_in_one_float_is_caught():
    cases = [case for case in long_cases("MatMul") if "dense" in case.name]
    assert len(cases) == 2
    for case in cases:
        run = case.runs[0]
        [y] = open_on_cpu(case.model).run(run.feeds)
        assert not passes(case, run, [np.full_like(y, run.feeds["x0"][0].cumsum()[-1])])


@pytest.mark.parametrize("operator", ["MatMul", "ReduceMean", "ReduceSum"])
def test_a_long_sum_that_stops_at_a_limit_is_caught(operator):
    caught = {}
    for case in long_cases(operator):
        run = case.runs[-1]
        x = np.array(run.feeds["x0"])
        [y] = open_on_cpu(case.model).run(run.feeds)
        if y.size < 1000 and x.size > 4096:
            length = max(x.shape)
            np.moveaxis(x, x.shape.index(length), 0)[length - 3 :] = 0
            outputs = open_on_cpu(case.model).run({**run.feeds, "x0": x})
            caught[case.name] = not passes(case, run, outputs)
    assert len(caught) >= 3
    assert all(caught.values()), caught


def test_onnx_published_outputs_lie_within_the_bounds():
    # This one was typed in with four decimal places.
    typed = "test_averagepool_2d_ceil_last_window_starts_on_pad"
    cases = [case for case in onnx_cases() if case.bounded and case.name != typed]
    assert len(cases) > 300
    for case in cases:
        [run] = case.runs
        Judge(case).check(run, run.expected)


def winograd(x, w):
    """A padded 3x3 convolution in float32 by tiles of 4, from interpolation at six points."""

    def evaluation(degree):
        return np.vstack([np.vander([0, 1, -1, 2, -2], degree, True), np.eye(degree)[-1]])

    data = np.linalg.inv(evaluation(6)).T.round(12).astype(np.float32)
    taps, back = evaluation(3).astype(np.float32), evaluation(4).T.astype(np.float32)
    padded = np.pad(x[0], [(0, 0), (1, 1), (1, 1)])
    tiles = sliding_window_view(padded, (6, 6), (1, 2))[:, ::4, ::4]
    products = np.einsum("chwij,fcij->fhwij", data @ tiles @ data.T, taps @ w @ taps.T)
    return (back @ products @ back.T).transpose(0, 1, 3, 2, 4).reshape(1, len(w), *x.shape[2:])


def parse(text):
    return onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": 20]> model {text}')


def verdict(text, result, precision="fp32", **feeds):
    case = Case("", "", parse(text), [Run(feeds)], bounded=True)
    return passes(case, case.runs[0], [result], precision)


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


CONV = "(float[1,16,8,8] x, float[16,16,3,3] w) => (y) { y = Conv<pads=[1,1,1,1]>(x, w) }"
PRODUCT = "(float[m,k] x, float[k,n] w) => (y) { y = MatMul(x, w) }"


@pytest.mark.parametrize(
    ("place", "value", "is_sound"),
    [
        (np.s_[0, 0, 0, 0], 1, True),
        (np.s_[0, 3, 3, 3], 1e9, False),
        (np.s_[0, 3, 3, 3], np.inf, False),
        (np.s_[:, :, 1:6, 1:6], 0, False),
    ],
    ids=["ordinary", "outlier", "infinity", "zeros"],
)
def test_winograds_method_fails_where_it_lets_one_window_reach_another(place, value, is_sound):
    x, w = normal(1, 16, 8, 8), normal(16, 16, 3, 3) / 12
    x[place] = value
    assert verdict(CONV, open_on_cpu(parse(CONV)).run({"x": x, "w": w})[0], x=x, w=w)
    with np.errstate(invalid="ignore"):
        assert verdict(CONV, winograd(x, w), x=x, w=w) == is_sound


def test_a_window_of_zeros_must_give_exactly_the_bias():
    text = "(float[1,1,4] x, float[1,1,2] w, float[1] b) => (y) { y = Conv(x, w, b) }"
    feeds = {"x": np.float32([[[9, 0, 0, 0]]]), "w": np.float32([[[1, 1]]]), "b": np.float32([1])}
    assert verdict(text, np.float32([[[10.00001, 1, 1]]]), **feeds)
    assert not verdict(text, np.float32([[[10, 1.0000001, 1]]]), **feeds)


@pytest.mark.parametrize(("up", "down"), [(1, 1), (1e-3, 1e-3), (7e4, 1e-3)])
def test_float16_operands_pass_only_on_a_device_that_admits_to_them(up, down):
    x, w = normal(4, 64) * np.float32(up), normal(64, 8) * np.float32(down)
    with np.errstate(all="ignore"):
        halves = x.astype(np.float16).astype(np.float32) @ w.astype(np.float16).astype(np.float32)
    assert verdict(PRODUCT, x @ w, x=x, w=w)
    assert not verdict(PRODUCT, halves, x=x, w=w)
    assert verdict(PRODUCT, halves, "fp16", x=x, w=w)


def test_a_device_of_low_precision_is_still_judged():
    x, w = normal(4, 64), normal(64, 8)
    assert not verdict(PRODUCT, x @ w * np.float32(1.1), "fp16", x=x, w=w)


@pytest.mark.parametrize("operator", ["AveragePool", "Conv", "Gemm", "MatMul", "MaxPool", "Relu"])
@pytest.mark.parametrize("instead", [0, np.inf])
def test_a_swallowed_nan_is_caught_in_every_case_that_must_have_one(operator, instead):
    tried = 0
    for case in itertools.islice(hard_cases(operator), 25):
        for run in case.runs[6:7]:
            [bounds] = output_bounds(case.model, run.feeds)
            check_within(bounds.low, bounds)
            if np.isnan(bounds.low).any():
                tried += 1
                assert not passes(case, run, [np.where(np.isnan(bounds.low), instead, bounds.low)])
    assert tried >= 5


@pytest.mark.parametrize(
    ("row", "right", "wrong"),
    [
        ([3e38, 3e38, -3e38], [3e38, np.inf], [np.nan, -np.inf, 0]),
        ([3e38, 3e38, -3e38, -3e38], [0, np.inf, -np.inf, np.nan], []),
        ([3e38, 3e38], [np.inf], [3.4e38, np.nan]),
        ([np.inf, -np.inf], [np.nan], [0, np.inf]),
        ([np.inf, -5], [np.inf], [np.nan, 3.4e38]),
        ([1.5e-38, -1.4e-38], [1e-39, 0], [1e-30]),
    ],
)
def test_overflow_and_underflow_may_depend_on_the_order_of_a_sum(row, right, wrong):
    feeds = {"x": np.float32([row]), "w": np.ones((len(row), 1), np.float32)}
    allowed = [y for y in right + wrong if verdict(PRODUCT, np.float32([[y]]), **feeds)]
    np.testing.assert_equal(allowed, right)


def test_a_float16_gemm_may_not_overflow_before_alpha():
    text = "(float16[1,64] x, float16[64,1] w) => (y) { y = Gemm<alpha=0.125>(x, w) }"
    feeds = {"x": np.full((1, 64), 40, np.float16), "w": np.full((64, 1), 40, np.float16)}
    assert verdict(text, np.float16([[12800]]), **feeds)
    assert not verdict(text, np.float16([[np.inf]]), **feeds)


def test_a_variance_that_cancels_is_caught():
    verdicts = collections.defaultdict(list)
    for case in hard_cases("LayerNormalization"):
        run = case.runs[-1]
        if re.fullmatch(r".*-offset-[014]", case.name):
            scale, bias, x = with_constants(case.model, run.feeds).values()
            mean = x.mean(-1, keepdims=True)
            naive = (x * x).mean(-1, keepdims=True) - mean * mean
            for name, variance in {"sound": x.var(-1, keepdims=True), "naive": naive}.items():
                with np.errstate(invalid="ignore"):
                    y = (x - mean) / np.sqrt(variance + np.float32(1e-5)) * scale + bias
                verdicts[name].append(passes(case, run, [y]))
    assert verdicts == {"sound": [True] * 3, "naive": [False] * 3}
