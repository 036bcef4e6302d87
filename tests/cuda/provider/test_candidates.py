"""Each candidate that tuning can choose, on the conformance suite's cases for its operators."""

import itertools

import pytest
from support.checks import check_network

from epforge.conformance.random_cases import random_cases
from epforge.conformance.suite import GRAPHS, cases_in, run_cases
from epforge.models import generate

PRODUCTS = ["MatMul", "Gemm"]
ATTENTION = ["Attention", "com.microsoft:MultiHeadAttention"]
POOLS = ["MaxPool", "AveragePool"]
#: By the candidate: what the double counts its launches as, and the groups that have it. Each
#: group's first choice of the fixed rules is in test_conformance.py.
CANDIDATES = {
    "cudnn": ("cudnn", ["Conv"]),
    "cudnn-implicit": ("cudnn_implicit", ["Conv"]),
    "cudnn-explicit": ("cudnn_explicit", ["Conv"]),
    "tiles-64": ("ConvolveTiles_F32", ["Conv"]),
    "tiles-32": ("ConvolveTiles_F32", ["Conv"]),
    "tiles-16": ("ConvolveTiles_F32", ["Conv"]),
    "cublas-1": ("cublas_1", ["Conv", "ConvTranspose", *ATTENTION]),
    **{f"cublas-{place}": (f"cublas_{place}", PRODUCTS) for place in (2, 3, 4)},
    "cublas-adding": ("cublas_1", ["Gemm"]),
    "tiles": ("AttendTiles_F32", ATTENTION),
    "direct": ("cuLaunchKernel", ["Conv", "ConvTranspose", *PRODUCTS, *POOLS]),
}
SUGGESTIONS = [f"cublas-{kind}{place}" for kind in ("", "relu-") for place in (1, 2, 3, 4)]


def some_cases(group):
    return itertools.islice(random_cases(group), 0, None, 2)


@pytest.mark.parametrize("cases", [some_cases, pytest.param(cases_in, marks=pytest.mark.release)])
@pytest.mark.parametrize(
    ("name", "group"), [(name, group) for name in CANDIDATES for group in CANDIDATES[name][1]]
)
def test_a_candidate_passes_the_suite(loaded, cuda, name, group, cases):
    double, label = loaded[1], CANDIDATES[name][0]
    before = double and double.count(label)
    tally = run_cases(cuda, cases(group), {"force_candidate": name})
    assert tally.failures == {}
    assert tally.accepted.total() > 0
    assert double is None or double.count(label) > before


@pytest.mark.parametrize("dtype", ["float32", "float16"])
@pytest.mark.parametrize("name", sorted({*CANDIDATES, *SUGGESTIONS, "cudnn-relu"}))
def test_a_candidate_with_epilogues_in_networks(cuda, name, dtype):
    kinds = ["resnet", "matmul", "vit"] if name.startswith("cublas") else ["resnet"]
    for network in (generate(kind, dtype) for kind in kinds):
        session = cuda.open(network.model, options={"force_candidate": name})
        precision = "fp16" if dtype == "float16" else None
        check_network(cuda, session, network, network.feeds(batch=1), precision)


@pytest.mark.emulated
@pytest.mark.parametrize("name", ["cudnn-relu", "cublas-relu-1"])
def test_a_fused_relu_that_keeps_nan_passes_the_suites_graphs(cuda, double, name):
    with double.set(RELU_KEEPS_NAN=1):
        tally = run_cases(cuda, cases_in(GRAPHS), {"force_candidate": name})
    assert tally.failures == {}
    assert tally.accepted.total() > 0
