"""Where a model is cut, so that no weight is copied or converted more often than it must be."""

import numpy as np
import pytest
from support.checks import Checked
from support.models import floats

from epforge.models.builder import GraphBuilder

pytestmark = pytest.mark.native


def embedding(rows):
    g = GraphBuilder("embedding", opset=17)
    tokens = g.op("Abs", g.input("tokens", ["length"], np.int64))
    g.output(g.op("Relu", g.op("Gather", g.weight(rows, 64), tokens)))
    return g.model()


@pytest.mark.parametrize(
    ("rows", "partitions"),
    [(1000, [("Abs", "Gather", "Relu")]), (20000, [("Abs",), ("Gather",), ("Relu",)])],
)
def test_a_large_table_is_looked_up_apart(xnnpack, rows, partitions):
    checked = Checked(xnnpack, embedding(rows))
    assert sorted(checked.placement.partitions) == partitions
    for tokens in ([0, 1 - rows, 7], [], [5]):
        checked.run(tokens=np.array(tokens, np.int64))
    with pytest.raises(Exception, match=f"Gather_1.*the index {rows} is out of range"):
        checked.session.run({"tokens": np.array([rows])})


def test_weights_are_dequantised_where_they_are_read(xnnpack):
    g = GraphBuilder("split", opset=17)
    weight = g.initializer(np.arange(-32, 32, dtype=np.int8).reshape(8, 8))
    first, second = (g.op("DequantizeLinear", weight, g.floats(scale)) for scale in (0.01, 0.02))
    on_cpu = g.op("Celu", g.op("MatMul", g.input("x", [3, 8]), first))
    g.output(g.op("MatMul", on_cpu, second))
    checked = Checked(xnnpack, g.model(), allow_cpu=True)
    assert checked.placement.partitions == (("DequantizeLinear", "MatMul"),) * 2
    checked.run(x=floats(3, 8))
