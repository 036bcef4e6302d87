"""Nodes that read one weight share it, and nodes that only seem to do not."""

import numpy as np
import pytest
from sessions.support import APART, SHARING, add_weights, with_weights
from support.checks import Checked
from support.models import floats

pytestmark = pytest.mark.native


@pytest.mark.parametrize("options", [{}, APART], ids=["together", "apart"])
@pytest.mark.parametrize("kind", SHARING)
def test_each_reader_of_a_weight_gets_its_own_result(plugin, kind, options):
    model, runs = SHARING[kind]()
    checked = Checked(plugin, model, options=options, allow_cpu=True)
    assert set(checked.placement.cpu_nodes) <= {"Tanh", "If"}
    for feeds in runs:
        checked.run(**feeds)


@pytest.mark.parametrize(
    ("shape", "first", "second"),
    [
        ((40, 40), "Gemm(x, w)", "Gemm<transB = 1>(x, w)"),
        ((40, 40), "MatMul(x, w)", "MatMul(w, x)"),
        ((16, 16, 3, 3), "Conv<pads = [1, 1, 1, 1]>(x, w)", "ConvTranspose(x, w)"),
        ((16, 16, 3, 3), "Conv<pads = [4, 4, 4, 4]>(x, w)", "Conv<strides = [2, 2]>(x, w)"),
        ((40, 40, 1, 1), "Conv(x, w)", "Conv<pads = [1, 0, 0, 1]>(x, w)"),
        ((16, 16, 3, 3), "Conv(x, w)", "Mul(x, w)"),
    ],
)
@pytest.mark.parametrize("options", [{}, APART], ids=["together", "apart"])
def test_one_weight_is_read_in_two_ways(plugin, shape, first, second, options):
    second = second.replace("x", "t")
    text = f"(float{list(shape)} x) => (a, b) {{ a = {first} t = Tanh(x) b = {second} }}"
    model = with_weights(text, w=floats(*shape, seed=1) / 8)
    checked = Checked(plugin, model, options=options, allow_cpu=True)
    assert set(checked.placement.cpu_nodes) <= {"Tanh"}
    checked.run(x=floats(*shape))


@pytest.mark.parametrize("width", [4, 64])
def test_two_branches_may_give_one_name_to_different_weights(plugin, width):
    model = with_weights(f"""(float[2, {width}] x, bool flag) => (y) {{
        y = If(flag) <
            then_branch = t () => (float[2, {width}] p) {{ p = MatMul(x, w) }},
            else_branch = e () => (float[2, {width}] q) {{ q = MatMul(x, w) }}>
    }}""")
    for seed, branch in enumerate(model.graph.node[0].attribute):
        add_weights(branch.g, w=floats(width, width, seed=seed))
    checked = Checked(plugin, model, allow_cpu=True)
    assert checked.placement.provider_nodes == ("MatMul", "MatMul")
    for flag in (True, False):
        checked.run(x=floats(2, width), flag=np.array(flag))
