"""The conformance suite where tests/conformance does not take it: another chip, and replay."""

import itertools

import pytest
from cann.provider.support import CAPTURE

from epforge.conformance import accepted
from epforge.conformance.graphs import graph_cases
from epforge.conformance.operators import GENERATORS
from epforge.conformance.random_cases import random_cases
from epforge.conformance.suite import cases_in, run_cases

pytestmark = pytest.mark.native

#: A 310P has other kernels, types or precision for these.
CHIP_DEPENDENT = [
    "ArgMin", "AveragePool", "Conv", "ConvTranspose", "Div", "Gemm", "GlobalAveragePool",
    "GlobalMaxPool", "MatMul", "MatMulInteger", "MaxPool", "Min", "Slice",
    "com.microsoft:GroupQueryAttention",
]  # fmt: skip


@pytest.mark.emulated
def test_operators_that_differ_on_a_310p(host):
    cann = host.load(soc="Ascend310P3")
    record = host.built.directory / accepted.FILE_NAME
    for operator in CHIP_DEPENDENT:
        tally = run_cases(cann, cases_in(operator))
        assert tally.failures == {}
        accepted.check_accepted(record, cann.chip, operator, tally.accepted)


def test_every_operator_can_be_captured(cann):
    samples = [itertools.islice(random_cases(operator), 6) for operator in GENERATORS]
    cases = itertools.chain(*samples, itertools.islice(graph_cases(), 40))
    tally = run_cases(cann, cases, CAPTURE)
    assert tally.failures == {}
    assert len(+tally.accepted) >= 135
