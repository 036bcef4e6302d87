"""What is fused, by the launches that the double counts. A library's call counts as one."""

import numpy as np
import pytest
from onnx import numpy_helper
from support.checks import Checked, check_network
from support.models import floats, parse

from epforge.models import full_size, generate, transformer

pytestmark = [pytest.mark.emulated, pytest.mark.usefixtures("no_choices")]

NO_GRAPH = {"enable_cuda_graph": "0"}
FIXED = NO_GRAPH | {"deterministic": "1"}
PATIENT = NO_GRAPH | {"tuning_budget_ms": "600000"}
NO_GRADIENT = {"cudnnGetConvolutionBackwardDataWorkspaceSize": 3000}


def warm_launches(cuda, double, network, options, **sizes):
    session, feeds = cuda.open(network.model, options=options), network.feeds(**sizes)
    for _ in range(2):
        session.run(feeds)
    calls = double.calls_during(lambda: check_network(cuda, session, network, feeds), "launches")
    return calls["launches"]


@pytest.mark.parametrize("options", [FIXED, PATIENT], ids=["fixed rules", "tuned"])
@pytest.mark.parametrize("name", ["bert", "distilbert"])
def test_a_layer_of_bert_takes_eight(cuda, double, monkeypatch, name, options):
    launches = []
    for depth in (1, 2):
        monkeypatch.setattr(transformer, "_DEPTH", depth)
        launches.append(warm_launches(cuda, double, generate(name), options, batch=2))
    # Tuned, our own product may take the GELU in, since each launch costs the double the same.
    assert launches[1] - launches[0] == (8 if options == FIXED else 7)


def test_resnet_50_takes_at_most_sixty(cuda, double, monkeypatch):
    """On a small image, for the double's sake. The layers are the same."""
    monkeypatch.setattr(full_size, "_SIDE", 16)
    assert warm_launches(cuda, double, full_size.resnet50(), PATIENT, batch=1) <= 60


def launches_of(cuda, double, text, dtype, *names, shape=(3, 16), **weights):
    onnx_type = {"f": "float", "f2": "float16"}[dtype]
    model = parse(f"({onnx_type}{list(shape)} x, {onnx_type}{list(shape)} r) => {text}", 20)
    for name, array in weights.items():
        model.graph.initializer.append(numpy_helper.from_array(np.asarray(array, dtype), name))
    checked = Checked(cuda, model, options=FIXED)
    x, r = floats(*shape).astype(dtype), floats(*shape, seed=1).astype(dtype)
    return list(double.calls_during(lambda: checked.run(x=x, r=r), "launches", *names).values())


ROW = {"b": floats(16, seed=2), "g": floats(16, seed=3), "column": floats(3, 1), "half": 0.5}
PACKS = {"f": "F32x4", "f2": "F16x8"}
either_type = pytest.mark.parametrize("dtype", PACKS)


@either_type
@pytest.mark.parametrize(
    ("text", "launches"),
    [
        ("(y) { s = Add(x, b) y = Gelu(s) }", 1),
        ("(y) { s = Sigmoid(x) t = Mul(x, s) y = Mul(t, r) }", 1),
        ("(y) { s = Sub(half, x) t = Div(column, half) u = Tanh(s) y = Sub(t, u) }", 1),
        ("(y) { s = Mul(x, column) t = Mul(s, s) u = Max(r, t) y = Sub(half, u) }", 1),
        ("(y, s) { s = Abs(x) t = Sqrt(s) y = Add(t, s) }", 2),
        ("(y) { s = Add(x, r) t = Mul(s, b) u = Add(t, g) y = Mul(u, column) }", 2),
        ("(v9) { v0 = Neg(x) " + " ".join(f"v{i + 1} = Sin(v{i})" for i in range(9)) + " }", 2),
    ],
)
def test_elementwise_operations_in_a_row(cuda, double, text, launches, dtype):
    total, wide = launches_of(cuda, double, text, dtype, f"Chain_{PACKS[dtype]}", **ROW)
    assert total == launches
    assert wide >= 1


@either_type
@pytest.mark.parametrize(
    "text",
    [
        "(y) { s = Add(x, r) y = LayerNormalization(s, g, b) }",
        "(y) { s = Add(b, x) t = Add(r, s) y = LayerNormalization(t, g) }",
        "(y, t) { s = Add(x, r) t = Add(s, b) y = LayerNormalization(t, g, b) }",
    ],
)
def test_a_residual_a_bias_and_a_norm_are_one(cuda, double, text, dtype):
    assert launches_of(cuda, double, text, dtype, f"LayerNorm_{PACKS[dtype]}", **ROW) == [1, 1]


@pytest.mark.parametrize(
    ("text", "launches"),
    [
        ("(y, n) { s = Add(x, r) n = Neg(s) y = LayerNormalization(s, g, b) }", 2),
        ("(y, z) { s = Add(x, r) y = LayerNormalization(s, g) z = LayerNormalization(s, b) }", 2),
        ("(y) { s = Add(x, column) y = LayerNormalization(s, g, b) }", 2),
        ("(y) { s = Add(x, r) m = ReduceMax(s, first) y = LayerNormalization(s, m) }", 3),
    ],
)
def test_a_sum_with_other_readers_or_shapes(cuda, double, text, launches):
    text = text.replace("{", "{ first = Constant<value_ints=[0]>()")
    assert launches_of(cuda, double, text, "f", **ROW) == [launches]


@either_type
@pytest.mark.parametrize(
    "ending",
    ["y = Gelu(c)", 'y = Gelu<approximate="tanh">(c)', "s = Sigmoid(c) y = Mul(c, s)"],
)
def test_an_activation_goes_with_the_bias(cuda, double, ending, dtype):
    """Two of the launches change the layout."""
    text = f"(y) {{ c = Conv<group=8, pads=[1, 1, 1, 1]>(x, w, b) {ending} }}"
    weights = {"w": floats(8, 1, 3, 3) / 3, "b": floats(8)}
    kernel = f"Convolve_{PACKS[dtype]}"
    assert launches_of(cuda, double, text, dtype, kernel, shape=(1, 8, 5, 5), **weights) == [3, 1]


@either_type
@pytest.mark.parametrize(
    ("pads", "lack", "way"),
    [
        ([1, 1, 1, 1], {}, "cudnn_backward"),
        ([1, 1, 1, 1], NO_GRADIENT, "cublas_1"),
        ([0, 1, 2, 1], {}, "cublas_1"),
    ],
)
def test_a_library_does_a_transposed_convolution(cuda, double, pads, lack, way, dtype):
    text = f"(y) {{ y = ConvTranspose<group=2, strides=[2, 2], pads={pads}>(x, w, b) }}"
    weights = {"w": floats(8, 3, 4, 4) / 4, "b": floats(6)}
    with double.set(**lack):
        assert launches_of(cuda, double, text, dtype, way, shape=(2, 8, 5, 5), **weights)[1] == 1


def test_a_large_batch_is_transposed_by_products_in_parts(cuda, double):
    text = "(y) { c = ConvTranspose<pads=[31, 32]>(x, w, b) y = Add(c, r) }"
    weights = {"w": floats(2, 2, 64) / 8, "b": floats(2)}
    counts = launches_of(cuda, double, text, "f", "SumTaps_F32", shape=(3, 2, 30000), **weights)
    assert counts[1] == 2


def test_layers_of_orts_attention_share_their_mask(cuda, double):
    def launches(layers):
        nodes = (
            f"x{i + 1} = com.microsoft.Attention<num_heads=2>(x{i}, w, b, ends)"
            for i in range(layers)
        )
        text = f"(float[2, 9, 8] x0, int32[2] ends) => (x{layers}) {{ {' '.join(nodes)} }}"
        model = parse(text, domains=["com.microsoft"])
        for name, array in {"w": floats(8, 24) / 3, "b": floats(24)}.items():
            model.graph.initializer.append(numpy_helper.from_array(array, name))
        checked = Checked(cuda, model, options=FIXED)
        feeds = {"x0": floats(2, 9, 8), "ends": np.array([9, 4], np.int32)}
        return double.calls_during(lambda: checked.run(**feeds), "launches")["launches"]

    assert launches(2) - launches(1) == 2
