"""Which of CANN's operators a quantised model gets."""

import re

import pytest
from cann.provider.support import counting, kernels
from support.checks import check_network

from epforge.models import generate

pytestmark = [pytest.mark.emulated, pytest.mark.native]


@pytest.mark.parametrize(("soc", "integer_products"), [("Ascend910B3", 1), ("Ascend310P3", 0)])
def test_products_are_of_integers_and_no_weight_is_converted_in_a_run(
    host, emulator, tmp_path, monkeypatch, soc, integer_products
):
    monkeypatch.chdir(tmp_path)
    cann, network = host.load(soc=soc), generate("quantized")
    session = cann.open(network.model, options={"dump_graphs": "1"})
    with counting(emulator) as counts:
        check_network(cann, session, network, network.feeds())
    assert kernels(counts).get("QuantMatmulV3", 0) == integer_products

    [plan] = tmp_path.glob("*.txt")
    text = plan.read_text()
    assert "= ByteMatMul(" in text
    constants = set(re.findall(r"^constant (%\w+)", text, re.M))
    operands = [set(each.split(", ")) for each in re.findall(r"= \w+\((.*?)\)", text)]
    assert len(constants) > 6
    assert [each for each in operands if each <= constants] == []
