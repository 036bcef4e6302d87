"""The conformance suite, on every provider that was built."""

import itertools

import pytest

from epforge.base.errors import CheckError
from epforge.certify.reproducers import file_name
from epforge.conformance import accepted
from epforge.conformance.case import Case, Run
from epforge.conformance.graphs import graph_cases
from epforge.conformance.groups import Selection
from epforge.conformance.invalid import MISUSES, check_misuse
from epforge.conformance.operators import GENERATORS
from epforge.conformance.operators.blocks import MATMUL_NBITS
from epforge.conformance.operators.cached_attention import GROUP_QUERY_ATTENTION
from epforge.conformance.quantized import QUANTIZED, quantized_cases
from epforge.conformance.random_cases import random_cases
from epforge.conformance.suite import GROUPS, cases_in, check_concurrent_runs, run_cases
from epforge.models import generate
from epforge.smoke.plugin import open_on_cpu

pytestmark = pytest.mark.native


@pytest.mark.parametrize("group", GROUPS)
def test_what_is_accepted_is_right(request, build_dir, provider, plugin, group):
    names = []
    tally = run_cases(plugin, Selection(on_case=names.append).among(cases_in(group)))
    assert len(set(map(file_name, names))) == len(names), "Each case needs a name of its own."
    if tally.failures:
        lines = [f"{name}: {failure}" for name, failure in tally.failures.items()]
        flags = f"--build-dir {build_dir} --providers {provider.name} --groups {group} --case NAME"
        pytest.fail(
            "\n".join([*lines, f"To see one: ./nox -s conformance -- {flags}"]), pytrace=False
        )

    record = provider.directory / accepted.FILE_NAME
    if request.config.getoption("--record-accepted"):
        accepted.record_accepted(record, plugin.chip, group, tally.accepted)
    try:
        accepted.check_accepted(record, plugin.chip, group, tally.accepted)
    except CheckError as error:
        pytest.fail(f"{error.message} {error.hint}", pytrace=False)


def test_invalid_inputs_give_an_error_that_names_the_node(plugin, subtests):
    accepted_nodes = 0
    for misuse in MISUSES:
        with subtests.test(misuse.name):
            accepted_nodes += check_misuse(plugin, misuse)
    assert accepted_nodes > 0


def test_every_advertised_operator_has_random_cases(plugin):
    assert set(plugin.build_info()["operators"]) <= set(GENERATORS)


def test_graphs_go_from_the_provider_to_the_cpu_and_back(plugin):
    cases = itertools.islice(graph_cases(), 30)
    placements = [plugin.open(case.model, allow_cpu=True).placement for case in cases]
    assert any(len(placement.partitions) > 1 and placement.cpu_nodes for placement in placements)


def test_concurrent_runs_of_graphs(plugin):
    nodes = [check_concurrent_runs(plugin, case) for case in itertools.islice(graph_cases(), 30)]
    assert sum(nodes) > 0


@pytest.mark.parametrize(
    "group", ["Conv", "Gemm", "MatMul", "Softmax", QUANTIZED, GROUP_QUERY_ATTENTION, MATMUL_NBITS]
)
def test_concurrent_runs_of_nodes(plugin, group):
    """These have scratch memory and packed weights, which threads might wrongly share."""
    cases = quantized_cases(share=0.15) if group == QUANTIZED else random_cases(group)
    chosen = itertools.islice(cases, None if group == QUANTIZED else 12)
    assert run_cases(plugin, chosen, threads=4).failures == {}


@pytest.mark.parametrize("name", ["resnet", "bert"])
def test_concurrent_runs_of_a_network(plugin, name):
    network = generate(name)
    cpu = open_on_cpu(network.model)
    inputs = [network.feeds(batch=1 + n % 3, length=4 + n % 2, seed=n) for n in range(8)]
    case = Case(name, name, network.model, [Run(feeds, cpu.run(feeds)) for feeds in inputs])
    assert check_concurrent_runs(plugin, case, threads=8, rounds=1) > 0
