"""Faults that a model's outputs would hide from `smoke --model`."""

import numpy as np
import onnx
import pytest
from explain.planted import Faulty, in_float, in_qdq, network, nodes_of, smoked
from explain.support import save
from onnx import helper, numpy_helper
from support.models import floats, parse

LAYER = "a = MatMul(x, w) t = Tanh(a)"
STEP = """(float[4, 16] s, float[4, 16] e) => (float[4, 16] t) {
    a = MatMul(s, w) p = Add(a, e) t = Tanh(p) }"""
LATER_TRIPS = """(int64 i, bool c, float[4, 16] s) => (bool d, float[4, 16] n) {
    d = Identity(c) first = Equal(i, zero)
    n = If<then_branch = one () => (float[4, 16] o) { o = Sigmoid(s) },
           else_branch = other () => (float[4, 16] t) { t = Tanh(s) }>(first) }"""
NOISE = "r = RandomNormalLike(l) y = Add(l, r)"
BODIES = {
    "masked": f"(y) {{ {LAYER} y = Add(t, mask) }}",
    "label": f"(y) {{ {LAYER} y = ArgMax<axis=1>(t) }}",
    "nan": f"(y, n) {{ {LAYER} u = Sub(t, five) y = Sqrt(u) n = Size(y) }}",
    "saturated": f"(y) {{ {LAYER} u = Mul(t, large) y = Softmax(u) }}",
    "scan": f"(y) {{ l = Scan<num_scan_inputs=1, body=step {STEP}>(x, steps) {NOISE} }}",
    "later trips": f"(y) {{ l = Loop<body=trip {LATER_TRIPS}>(three, yes, x) {NOISE} }}",
}


def model_of(body, seed=0):
    model = parse(f"(float[4, 16] x) => {body}")
    weights = {
        "w": floats(16, 16, seed=seed) / 8,
        "mask": np.float32([-1e9] + [0] * 15),
        "steps": floats(3, 4, 16),
        "five": np.float32(5),
        "large": np.float32(1e4),
        "zero": np.int64(0),
        "three": np.int64(3),
        "yes": np.bool_(True),
    }
    model.graph.initializer.extend(numpy_helper.from_array(a, n) for n, a in weights.items())
    return model


def with_wrong_tanh(plugin):
    """Erf keeps the order of the values, and so the labels."""

    def spoil(model, _):
        for node in nodes_of(model, "Tanh"):
            node.op_type = "Erf"

    return Faulty(plugin, spoil)


@pytest.mark.parametrize("name", BODIES)
def test_the_node_is_named_and_a_right_provider_passes(plugin, tmp_path, name):
    model = model_of(BODIES[name])
    assert smoked(plugin, model, tmp_path).passed
    result = smoked(with_wrong_tanh(plugin), model, tmp_path)
    assert not result.passed
    assert result.divergence.op_type == "Tanh"


def test_an_unrelated_original_excuses_nothing(plugin, tmp_path):
    body = "(t) { " + LAYER + " }"
    (tmp_path / "other").mkdir()
    original = save(model_of(body, seed=1), tmp_path / "other")
    result = smoked(with_wrong_tanh(plugin), model_of(body), tmp_path, original=original)
    assert result.divergence.op_type == "Tanh"


@pytest.mark.parametrize(("layers", "layer"), [(30, in_float), (12, in_qdq)])
def test_no_drift_explains_an_output_of_zeros(plugin, tmp_path, layers, layer):
    def spoil(model, _):
        if len(model.graph.output) == 1 and len(nodes_of(model, "Tanh")) == layers:
            [last] = (n for n in model.graph.node if n.output[0] == model.graph.output[0].name)
            model.graph.node.append(helper.make_node("Sub", ["right", "right"], last.output))
            last.output[0] = "right"

    assert not smoked(Faulty(plugin, spoil), network(layers, layer), tmp_path).passed


def test_a_stored_output_of_a_random_model_has_the_right_form(plugin, tmp_path):
    (data := tmp_path / "data").mkdir()
    onnx.save_tensor(numpy_helper.from_array(floats(4, 16)), data / "input_0.pb")
    onnx.save_tensor(numpy_helper.from_array(np.ones((5, 5, 5))), data / "output_0.pb")
    model = model_of(f"(y) {{ l = Tanh(x) {NOISE} }}")
    result = smoked(plugin, model, tmp_path, inputs=data)
    assert not result.passed
    assert "instead of float64[5, 5, 5]" in result.message
