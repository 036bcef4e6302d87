"""The conformance suite and whole networks, on the host double. A GPU gets tests/conformance."""

import itertools

import pytest

from epforge.conformance import accepted
from epforge.conformance.graphs import graph_cases
from epforge.conformance.groups import check_network
from epforge.conformance.invalid import MISUSES, check_misuse
from epforge.conformance.operators import GENERATORS
from epforge.conformance.suite import GROUPS, cases_in, check_concurrent_runs, run_cases
from epforge.models import NAMES, generate

pytestmark = [pytest.mark.emulated, pytest.mark.usefixtures("double")]

NOT_SUPPORTED = 3000
CUBLAS_NOT_SUPPORTED = 15


@pytest.mark.parametrize("group", GROUPS)
def test_what_is_accepted_is_right(request, built, cuda, group):
    tally = run_cases(cuda, cases_in(group))
    assert tally.failures == {}
    record = built.directory / accepted.FILE_NAME
    if request.config.getoption("--record-accepted"):
        accepted.record_accepted(record, cuda.chip, group, tally.accepted)
    accepted.check_accepted(record, cuda.chip, group, tally.accepted)


@pytest.mark.parametrize(
    ("group", "lack"),
    [
        ("Conv", {"cudnnGetConvolutionForwardWorkspaceSize": NOT_SUPPORTED}),
        ("MaxPool", {"cudnnPoolingForward": NOT_SUPPORTED}),
        ("AveragePool", {"cudnnPoolingForward": NOT_SUPPORTED}),
        ("Gemm", {"EPILOGUES": 0}),
        ("Gemm", {"cublasLtMatmulAlgoGetHeuristic": CUBLAS_NOT_SUPPORTED}),
        ("MatMul", {"cublasLtMatmulAlgoGetHeuristic": CUBLAS_NOT_SUPPORTED}),
        ("MatMulInteger", {"cublasLtMatmulAlgoGetHeuristic": CUBLAS_NOT_SUPPORTED}),
        ("Attention", {"cublasLtMatmulAlgoGetHeuristic": CUBLAS_NOT_SUPPORTED}),
    ],
)
def test_our_kernels_do_what_the_libraries_turn_down(cuda, double, group, lack):
    with double.set(**lack):
        tally = run_cases(cuda, itertools.islice(cases_in(group), 0, None, 3))
    assert tally.failures == {}
    assert tally.accepted.total() > 0


def test_invalid_inputs_give_an_error_that_names_the_node(cuda):
    assert sum(check_misuse(cuda, misuse) for misuse in MISUSES) > 0


def test_every_advertised_operator_has_random_cases(cuda):
    assert set(cuda.build_info()["operators"]) <= set(GENERATORS)


def test_concurrent_runs(cuda):
    assert sum(check_concurrent_runs(cuda, c) for c in itertools.islice(graph_cases(), 15)) > 0


@pytest.mark.parametrize("dtype", ["float32", "float16"])
@pytest.mark.parametrize("name", NAMES)
def test_a_network_is_one_partition_at_any_size(cuda, name, dtype):
    assert len(cuda.open(generate(name, dtype).model).placement.partitions) == 1
    assert check_network(cuda, name, dtype)
