"""Attention is one step where the graph allows it, and gives the same numbers where not."""

import numpy as np
import pytest
from support.checks import Checked
from support.models import floats

from epforge.models.builder import GraphBuilder

pytestmark = pytest.mark.native

HEADS = ["batch", "heads"]
#: Batch, heads, queries, keys, depth, width.
SIZES = [(1, 1, 1, 1, 1, 1), (2, 3, 7, 5, 4, 9), (1, 2, 50, 131, 33, 17), (3, 1, 13, 16, 32, 32)]


def attention(scaling, mask, *, opset=17, axis=-1, keys=HEADS, keeps_scores=False):
    g = GraphBuilder("attention", opset=opset)
    queries = g.input("q", [*HEADS, "queries", "depth"])
    scores = g.op("MatMul", queries, g.input("k", [*keys, "depth", "keys"]))
    if scaling:
        operands = [scores, g.floats(-0.3 if scaling == "Mul" else 4)]
        scores = g.op(scaling, *(operands[::-1] if scaling == "Mul" else operands))
    if mask:
        scores = g.op("Add", g.input("mask", mask), scores)
    weights = g.op("Softmax", scores, axis=axis)
    g.output(g.op("MatMul", weights, g.input("v", [*HEADS, "keys", "width"])))
    if keeps_scores:
        g.output(weights)
    return g.model()


def feeds_of(model, sizes):
    extents = dict(zip([*HEADS, "queries", "keys", "depth", "width"], sizes, strict=True))
    feeds = {}
    for seed, value in enumerate(model.graph.input):
        dims = value.type.tensor_type.shape.dim
        shape = [extents.get(dim.dim_param, dim.dim_value) for dim in dims]
        feeds[value.name] = floats(*shape, seed=seed)
    return feeds


@pytest.fixture
def is_fused(xnnpack, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def check(model, feeds, **options):
        Checked(xnnpack, model, options={"dump_graphs": "1", **options}).run(**feeds)
        (dump,) = tmp_path.glob("*.txt")
        text = dump.read_text()
        dump.unlink()
        return "Attention(" in text

    return check


@pytest.mark.parametrize("opset", [11, 17])
@pytest.mark.parametrize("scaling", [None, "Div", "Mul"])
@pytest.mark.parametrize("mask", [None, ["batch", 1, 1, "keys"], ["queries", "keys"]])
def test_every_spelling_is_fused(is_fused, opset, scaling, mask):
    model = attention(scaling, mask, opset=opset)
    for threads, sizes in enumerate(SIZES):
        assert is_fused(model, feeds_of(model, sizes), intra_op_num_threads=str(threads * 2))


@pytest.mark.parametrize(
    ("mask", "change"),
    [
        (None, {"axis": 2}),
        (None, {"axis": 2, "opset": 11}),
        (None, {"keys": [1, "heads"]}),
        (None, {"keeps_scores": True}),
        (["queries", 1], {}),
        ([2, 1, 1, 1, "keys"], {}),
    ],
)
def test_what_only_looks_like_it_is_left_alone(is_fused, mask, change):
    model = attention("Div", mask, **change)
    assert not is_fused(model, feeds_of(model, SIZES[1]))


@pytest.mark.parametrize("hidden", [-np.inf, np.finfo(np.float32).min, -1e4])
def test_a_masked_key_has_no_weight(is_fused, hidden):
    model = attention("Div", ["queries", "keys"])
    feeds = feeds_of(model, SIZES[2])
    feeds["mask"] = np.triu(np.full_like(feeds["mask"], hidden), 1)
    feeds["v"][..., -1, :] = 1e30
    assert is_fused(model, feeds)
