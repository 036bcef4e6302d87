"""The provider options that keep nodes on the CPU, on every provider."""

import json

import numpy as np
import pytest
from explain.support import parse

from epforge.smoke.plugin import open_on_cpu

pytestmark = pytest.mark.native

CHAIN = """(float[n] x) => (float[n] y) {
    a = Tanh(x)  b = Sigmoid(a)  c = Abs(b)  d = Celu(c)  y = Tanh(d)
}"""


@pytest.fixture
def place(plugin, tmp_path):
    """Runs a model, and gives its partitions and the reason for each node on the CPU."""

    def run(model, **options):
        path = tmp_path / "report.json"
        session = plugin.open(model, options={"report_file": str(path), **options}, allow_cpu=True)
        feeds = {"x": np.linspace(-4, 4, 9, dtype=np.float32)}
        np.testing.assert_allclose(session.run(feeds), open_on_cpu(model).run(feeds), atol=1e-5)
        refusals = json.loads(path.read_bytes())["refusals"]
        reasons = {each["name"] or each["output"]: each["reason"] for each in refusals}
        return session.placement.partitions, reasons

    return run


@pytest.mark.parametrize("listed", ["Tanh,Abs", " Abs , Tanh,", "Abs,,Tanh,Conv\n"])
def test_operators_are_excluded(place, listed):
    partitions, reasons = place(parse(CHAIN), exclude_ops=listed)
    assert partitions == (("Sigmoid",),)
    assert reasons["a_node"] == reasons["y_node"] == "the provider option exclude_ops names Tanh"


@pytest.mark.parametrize("name", ["/layer.0/Sigmoid", "节点", "one, two", ""])
def test_a_node_is_excluded_by_its_name_or_else_its_output(place, name):
    model = parse(CHAIN)
    model.graph.node[1].name = name
    partitions, reasons = place(model, exclude_nodes=f"y_node,{name or 'b'}")
    assert partitions == (("Tanh",), ("Abs",))
    assert "exclude_nodes" in reasons[name or "b"]


def test_a_name_that_matches_nothing_is_pointed_out(place, capfd):
    place(parse(CHAIN), exclude_nodes="a_node,b_nod")
    [warning] = [line for line in capfd.readouterr().err.splitlines() if "exclude_nodes" in line]
    assert "'b_nod'" in warning


@pytest.mark.parametrize(("size", "count"), [("0", 2), ("1", 2), ("2", 1), ("3", 1), ("4", 0)])
def test_small_partitions_stay_on_the_cpu(place, size, count):
    partitions, reasons = place(parse(CHAIN), min_partition_size=size)
    assert len(partitions) == count
    assert ("min_partition_size" in reasons.get("y_node", "")) == (count < 2)


@pytest.mark.parametrize("option", [{"exclude_ops": "HardSwish"}, {"exclude_nodes": "b_node"}])
def test_the_parts_of_an_excluded_function_stay_on_the_cpu(place, option):
    """ORT has no kernel for HardSwish, and offers HardSigmoid and Mul in its place."""
    model = parse("(float[n] x) => (float[n] y) { a = Mul(x, x)  b = HardSwish(a)  y = Mul(b, a) }")
    partitions, reasons = place(model, **option)
    assert partitions == (("Mul",), ("Mul",))
    assert reasons["b"].startswith("it is a part of HardSwish")


def test_a_size_that_is_no_number_is_an_error(plugin):
    with pytest.raises(Exception, match="min_partition_size is 'few'"):
        plugin.open(parse(CHAIN), options={"min_partition_size": "few"})
