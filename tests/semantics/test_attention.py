"""Attention is one step where the graph allows it, and gives the same numbers where not."""

import itertools

import numpy as np
import pytest
from onnx.numpy_helper import from_array
from support.checks import Checked
from support.models import floats, parse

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
def is_fused(plugin, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def check(model, feeds):
        Checked(plugin, model, options={"dump_graphs": "1"}).run(**feeds)
        (dump,) = tmp_path.glob("*.txt")
        text = dump.read_text()
        dump.unlink()
        return "Attention(" in text

    return check


@pytest.mark.parametrize("opset", [11, 17])
@pytest.mark.parametrize("scaling", [None, "Div", "Mul"])
@pytest.mark.parametrize(
    "mask", [None, ["batch", 1, 1, "keys"], ["queries", "keys"], ["queries", 1]]
)
def test_every_spelling_is_fused(is_fused, opset, scaling, mask):
    model = attention(scaling, mask, opset=opset)
    for sizes in SIZES:
        assert is_fused(model, feeds_of(model, sizes))


@pytest.mark.parametrize(
    ("mask", "change"),
    [
        (None, {"axis": 2}),
        (None, {"axis": 2, "opset": 11}),
        (None, {"keys": [1, "heads"]}),
        (None, {"keeps_scores": True}),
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


#: Each makes `masked` of `s`, with the boolean `seen` and the float `bias`.
MASKS = {
    "none": "masked = Identity(s)",
    "added": "m = Where(seen, zero, never)  masked = Add(s, m)",
    "filled": "masked = Where(seen, s, never)",
    "filled where true": "hidden = Not(seen)  masked = Where(hidden, low, s)",
    "added, then filled": "t = Add(s, bias)  masked = Where(seen, t, never)",
    "filled, then added": "t = Where(seen, s, low)  masked = Add(bias, t)",
    "added twice": "m = Where(seen, zero, never)  t = Add(s, bias)  masked = Add(t, m)",
}
SCALES = {
    "queries": "a = Mul(q, half)  s = MatMul(a, k)",
    "both": "a = Mul(half, q)  b = Mul(k, half)  s = MatMul(a, b)",
    "keys and scores": "b = Div(k, half)  p = MatMul(q, b)  s = Mul(p, half)",
}


@pytest.mark.parametrize("real", ["float", "float16"])
@pytest.mark.parametrize("mask", MASKS)
def test_any_mask_scale_and_guard_is_fused(is_fused, real, mask):
    dtype = np.dtype("float32" if real == "float" else real)
    shapes = {"q": (2, 3, 5, 4), "k": (2, 3, 4, 6), "v": (2, 3, 6, 7), "bias": (3, 5, 6)}
    feeds = {name: floats(*shape).astype(dtype) for name, shape in shapes.items()}
    feeds["seen"] = floats(2, 1, 5, 6) > 0
    # One query sees nothing.
    feeds["seen"][1, 0, 2] = False
    inputs = ", ".join(f"{real}{list(shape)} {name}" for name, shape in shapes.items())
    guards = ["w = Identity(raw)", "n = IsNaN(raw)  w = Where(n, zero, raw)"]
    for scaling, guard in itertools.product(SCALES.values(), guards):
        body = f"{scaling}  {MASKS[mask]}  raw = Softmax(masked)  {guard}  y = MatMul(w, v)"
        model = parse(f"({inputs}, bool[2, 1, 5, 6] seen) => (y) {{ {body} }}")
        for name, value in {"zero": 0, "half": 0.5, "low": -3, "never": -np.inf}.items():
            if name in body:
                model.graph.initializer.append(from_array(np.array(value, dtype), name))
        assert is_fused(model, feeds), body


@pytest.mark.parametrize("operator", ["Attention", "com.microsoft:MultiHeadAttention"])
def test_an_operator_of_attention_is_fused_too(is_fused, operator):
    g = GraphBuilder("attention", opset=23)
    names = [g.input(name, [2, 5, 12]) for name in "qkv"]
    of_onnx = {"q_num_heads": 3, "kv_num_heads": 3, "is_causal": 1}
    attributes = of_onnx if operator == "Attention" else {"num_heads": 3, "unidirectional": 1}
    g.output(g.op(operator, *names, **attributes))
    assert is_fused(g.model(), {name: floats(2, 5, 12, seed=ord(name)) for name in names})
