"""A bias goes into its product, and attention's three projections are one product."""

import itertools

import pytest
from cann.provider.support import counting, kernels
from support.checks import Checked
from support.models import floats

from epforge.models.builder import GraphBuilder

pytestmark = [pytest.mark.native, pytest.mark.emulated]

HEADS, WIDTH = 3, 16
SIZE = HEADS * WIDTH


def attention(order="qkv", *, biased="qkv", gemm=False, dtype="float32", shows=None, turn=None):
    """`order` is that of the projections' nodes. The one named by `shows` is an output too."""
    g = GraphBuilder("attention", opset=18, dtype=dtype)
    x = g.input("x", [None, None, SIZE])
    shape = g.op("Concat", g.op("Shape", x, end=2), g.ints([HEADS, WIDTH]), axis=0)
    rows = g.op("Reshape", x, g.ints([-1, SIZE])) if gemm else x
    heads = {}
    for name in order:
        weights = [g.weight(SIZE, SIZE), *[g.weight(SIZE)] * (name in biased)]
        if gemm:
            y = g.op("Gemm", rows, *weights, transB=1)
        else:
            y = g.op("MatMul", x, weights[0])
            y = g.op("Add", weights[1], y) if name in biased else y
        if name == shows:
            g.output(y)
        perm = [0, 2, 3, 1] if name == "k" else [0, 2, 1, 3]
        if name == turn:
            perm = [0, 1, 2, 3]
        heads[name] = g.op("Transpose", g.op("Reshape", y, shape), perm=perm)
    scores = g.op("Mul", g.op("MatMul", heads["q"], heads["k"]), g.floats(0.25))
    g.output(g.op("MatMul", g.op("Softmax", scores), heads["v"]))
    return g.model()


def launch(cann, emulator, model, batch=2, length=5, dtype="float32"):
    checked = Checked(cann, model)
    with counting(emulator) as counts:
        checked.run(x=floats(batch, length, SIZE).astype(dtype))
    return kernels(counts)


JOINED = {"Addmm": 1, "Permute": 1, "Muls": 1, "Matmul": 2, "Softmax": 1}


def test_three_projections_are_one_product_and_one_transposition(a2, emulator):
    for order in itertools.permutations("qkv"):
        assert launch(a2, emulator, attention(order)) == JOINED
    for model in (attention(biased="qv"), attention(gemm=True), attention(gemm=True, biased="k")):
        assert launch(a2, emulator, model) == JOINED
    assert launch(a2, emulator, attention(biased=""))["Matmul"] == 3
    for batch, length in [(1, 1), (3, 1), (1, HEADS), (1, WIDTH)]:
        assert launch(a2, emulator, attention(), batch, length) == JOINED


def test_fused_attention_reads_the_joined_projections(a2, emulator):
    launched = launch(a2, emulator, attention("vqk", dtype="float16"), dtype="float16")
    assert launched == {"Addmm": 1, "Permute": 1, "PromptFlashAttentionV3": 1}


def test_a_projection_that_is_read_elsewhere_stays_apart(a2, emulator):
    assert launch(a2, emulator, attention(shows="k"))["Addmm"] == 3


def test_heads_in_another_order_are_not_stacked(a2, emulator):
    """With as many tokens as heads, the shapes alone do not show the order."""
    for name in "qv":
        assert launch(a2, emulator, attention(turn=name), length=HEADS)["Permute"] == 2


def test_a_bias_is_added_apart_if_cann_refuses_addmm(host, emulator):
    launched = launch(host.load(refuse="aclnnAddmm"), emulator, attention())
    assert "Addmm" not in launched
    assert launched["Add"] >= 1
