"""`smoke --model` blames a provider only beyond rounding, and still finds small faults."""

import json

import numpy as np
import pytest
from explain.planted import (
    Faulty,
    change_weight,
    in_dynamic_bytes,
    in_float,
    in_four_bits,
    in_qdq,
    network,
    nodes_of,
    scaling,
    smoked,
)
from explain.support import parse, save

from epforge.base.errors import UsageError
from epforge.models.decoder import genai_decoder, optimum_decoder
from epforge.models.user.subject import Hints, Subject
from epforge.runtime.ssh.values import from_json, to_json
from epforge.verify.own_model import check
from epforge.verify.result import Divergence
from epforge.verify.trial import Trial
from epforge.verify.verdict import Inquiry

pytestmark = pytest.mark.native

CHAOTIC = network(24, in_float)


def scaling_inside(plugin, model, product, factor, hidden):
    """The product's dequantised weights are scaled, unless one of `hidden` is asked for."""
    [scale] = (node.input[1] for node in model.graph.node if product.input[1] in node.output)

    def spoil(opened, _):
        if not any(value.name in hidden for value in opened.graph.output):
            change_weight(opened, scale, lambda each: each * factor)

    return Faulty(plugin, spoil)


def test_a_well_conditioned_model_is_judged_whole(plugin, tmp_path):
    result = smoked(plugin, network(3, in_float, gain=1), tmp_path)
    assert (result.passed, result.tolerance) == (True, pytest.approx(1e-3))
    assert 0 < result.judgement.drift < 1e-4
    assert (result.judgement.ill_conditioned, result.judgement.judged_nodes) == (False, None)


def test_an_ill_conditioned_model_is_judged_node_by_node(plugin, tmp_path):
    result = smoked(plugin, CHAOTIC, tmp_path)
    assert result.passed, result.message
    assert result.error > 1e-3
    assert "too ill-conditioned" in result.judgement.note
    assert result.judgement.judged_nodes == result.provider_nodes == 48


@pytest.mark.parametrize("place", [0, 23])
def test_a_fault_far_below_the_drift_is_named(plugin, tmp_path, place):
    node = nodes_of(CHAOTIC, "MatMul")[place]
    result = smoked(scaling(plugin, node.input[1], 1.0005), CHAOTIC, tmp_path)
    assert (result.passed, result.divergence.node, result.divergence.nodes) == (False, node.name, 1)
    assert not result.judgement.precision_is_cause


def test_by_node_finds_a_fault_within_the_tolerance(plugin, tmp_path):
    model = network(2, in_float, gain=0.5)
    node = nodes_of(model, "MatMul")[1]
    faulty = scaling(plugin, node.input[1], 1.0005)
    assert smoked(faulty, model, tmp_path).passed
    assert smoked(faulty, model, tmp_path, by_node=True).divergence.node == node.name


def test_a_tolerance_that_was_given_holds_and_no_node_is_blamed(plugin, tmp_path):
    result = smoked(plugin, CHAOTIC, tmp_path, rtol=1e-4)
    assert (result.passed, result.divergence) == (False, None)
    assert "tolerance is too tight" in result.message


@pytest.mark.parametrize("layer", [in_qdq, in_dynamic_bytes, in_four_bits])
def test_a_quantised_model_passes_and_a_small_fault_in_it_is_named(plugin, tmp_path, layer):
    model = network(6, layer)
    result = smoked(plugin, model, tmp_path)
    assert result.passed, result.message
    assert result.judgement.judged_nodes == result.provider_nodes

    node = [each for each in model.graph.node if each.op_type.startswith("MatMul")][3]
    if layer is in_qdq:
        faulty = scaling_inside(plugin, model, node, 1.002, node.input[1:])
    elif layer is in_four_bits:  # Its input may be rounded to bytes, which hides more.
        faulty = scaling(plugin, node.input[2], 1.03)
    else:  # One weight is one step off.
        slip = np.eye(1, 48 * 48, 100, np.int8).reshape(48, 48)
        faulty = Faulty(plugin, lambda m, _: change_weight(m, node.input[1], lambda w: w + slip))
    assert smoked(faulty, model, tmp_path).divergence.node == node.name


def test_a_fault_only_in_the_quantised_kernel_names_the_layer(plugin, tmp_path):
    """Alone, the product is computed in float, and is right."""
    model = network(3, in_qdq)
    node = nodes_of(model, "MatMul")[1]
    faulty = scaling_inside(plugin, model, node, 1.005, [node.input[1], *node.output])
    found = smoked(faulty, model, tmp_path).divergence
    assert (found.node, found.nodes > 1) == (node.name, True)


@pytest.mark.parametrize("make", [optimum_decoder, lambda: genai_decoder(bits=4)])
def test_a_decoder_passes_at_both_ends_of_a_range(plugin, tmp_path, make):
    prompt = Hints({"input_ids": (1, 9)}, {"past_sequence_length": 0})
    hints = Hints({"input_ids": (2, 1)}, {"past_sequence_length": 20}, least=prompt)
    result = smoked(plugin, make().model, tmp_path, hints=hints, by_node=True)
    assert result.passed, result.message
    assert result.judgement.drift > 0


@pytest.mark.parametrize("size", [2, 7])
def test_a_fault_at_one_end_of_a_range_is_found(plugin, tmp_path, size):
    """The fault adds 1 where the input has that length."""
    text = """(float[n] x) => (float[n] y) <int64[1] size = {{{}}}> {{
        n = Shape(x)  is = Equal(n, size)  slip = Cast<to = 1>(is)  y = Add(x, slip)
    }}"""
    faulty = Faulty(plugin, lambda model, _: change_weight(model, "size", lambda _: [size]))
    hints = Hints(dims={"n": 7}, least=Hints(dims={"n": 2}))
    result = smoked(faulty, parse(text.format(0)), tmp_path, hints=hints)
    assert (result.passed, f"(x={size})" in result.message) == (False, True)


def test_a_node_on_the_cpu_is_never_named(plugin, tmp_path):
    node = nodes_of(CHAOTIC, "MatMul")[0]
    faulty = scaling(plugin, node.input[1], 2)
    result = smoked(faulty, CHAOTIC, tmp_path, options={"exclude_nodes": node.name}, rtol=1e-3)
    assert (result.passed, result.divergence) == (False, None)


@pytest.mark.parametrize(
    "holder",
    [
        """If(yes) <then_branch = a () => (float[4] p) { u = Tanh(x)  p = Exp(u) },
                    else_branch = b () => (float[4] q) { q = Neg(x) }>""",
        """Loop(trips, yes, x) <body = a (int64 i, bool on, float[4] v) => (bool go, float[4] p) {
                    go = Identity(on)  u = Tanh(v)  p = Exp(u) }>""",
    ],
    ids=["If", "Loop"],
)
def test_a_fault_in_a_subgraph_names_the_node_inside(plugin, tmp_path, holder):
    def spoil(model, _):
        for node in nodes_of(model, "Exp"):
            node.op_type = "Sigmoid"

    model = parse(f"""(float[4] x) => (float[4] y) <int64 trips = {{2}}> {{
        top = ReduceMax<keepdims = 0>(x)  yes = Equal(top, top)  y = {holder}
    }}""")
    assert smoked(Faulty(plugin, spoil), model, tmp_path).divergence.op_type == "Exp"


def test_a_model_that_draws_random_numbers_is_judged_node_by_node(plugin, tmp_path):
    model = parse("""(float[9] x) => (y) <float k = {3}> {
        r = RandomNormalLike(x)  z = Relu(r)  at = NonZero(z)  f = Cast<to = 1>(at)  y = Mul(f, k)
    }""")
    result = smoked(plugin, model, tmp_path, hints=Hints())
    assert (result.passed, "random numbers" in result.judgement.note) == (True, True)
    assert smoked(scaling(plugin, "k", 1.001), model, tmp_path).divergence.node == "y_node"


def rounding_under_an_option(plugin, model, fault=None):
    """The option exclude_ops stands for one that keeps the weights in float16."""

    def spoil(opened, options):
        for node in nodes_of(model, "MatMul") if "exclude_ops" in options else ():
            change_weight(opened, node.input[1], lambda weight: weight.astype(np.float16))
        change_weight(opened, fault, lambda weight: weight * 1.1)

    return Faulty(plugin, spoil)


def test_an_option_that_lowers_the_precision_is_named_as_the_cause(plugin, tmp_path):
    options = {"exclude_ops": "Celu"}
    result = smoked(rounding_under_an_option(plugin, CHAOTIC), CHAOTIC, tmp_path, options=options)
    assert (result.passed, result.judgement.precision_is_cause) == (False, True)
    assert "Precision is the cause: with --option exclude_ops=Celu" in result.message

    node = nodes_of(CHAOTIC, "MatMul")[9]
    faulty = rounding_under_an_option(plugin, CHAOTIC, node.input[1])
    result = smoked(faulty, CHAOTIC, tmp_path, options=options)
    assert (result.divergence.node, "recision" in result.message) == (node.name, False)


@pytest.mark.emulated
def test_an_overflow_of_float16_is_named_as_the_cause(emulated, tmp_path):
    model = parse("""(float[64] x) => (float16[64] y) <float k = {1000}> {
        big = Mul(x, k)  h = Cast<to = 10>(big)  square = Mul(h, h)  y = Sqrt(square)
    }""")
    done = emulated("", "--model", save(model, tmp_path))
    done.fails(1, "Precision is the cause", "'square_node' is too large for float16")


def test_a_quantised_model_is_judged_by_its_original(plugin, tmp_path):
    model = network(3, in_four_bits, gain=1)
    original = save(network(3, in_float, gain=1), tmp_path, "float.onnx")
    result = smoked(plugin, model, tmp_path, original=original)
    assert result.passed, result.message
    assert result.error == pytest.approx(result.judgement.cpu_error, rel=0.05)
    assert 0.05 < result.error < result.tolerance < 1.3 * result.error

    node = nodes_of(model, "MatMulNBits")[2]
    result = smoked(scaling(plugin, node.input[2], 1.3), model, tmp_path, original=original)
    assert ("off the float model's" in result.message, result.divergence.node) == (True, node.name)

    other = save(parse("(float[3] z) => (y) { y = Tanh(z) }"), tmp_path, "other.onnx")
    with pytest.raises(UsageError, match="of --original fails"):
        smoked(plugin, model, tmp_path, original=other)


def test_outputs_are_still_judged_where_the_drift_cannot_be_measured(plugin, tmp_path):
    """Without a device, the graph that ORT offers cannot be written out."""
    blind = Faulty(plugin, lambda *_: None)
    blind.devices = ()
    trial = Trial(Subject(save(CHAOTIC, tmp_path)))
    result = check(blind, tmp_path, trial).model
    assert (result.passed, result.tolerance) == (False, pytest.approx(1e-3))
    assert "is unknown" in result.judgement.note


def test_the_answers_can_come_from_another_machine(plugin, tmp_path):
    verdict = check(plugin, tmp_path, Trial(Subject(save(CHAOTIC, tmp_path))))
    answers = [verdict, Inquiry(1, Divergence("name", "Add", "", 1))]
    assert from_json(json.loads(json.dumps(to_json(answers))), str) == answers


def test_a_model_that_needs_a_longer_input_gets_one(plugin, tmp_path):
    model = parse("(float[1, 1, n] x) => (y) { y = Conv(x, w) }")
    model.graph.initializer.add(name="w", data_type=1, dims=[1, 1, 200], float_data=[0.1] * 200)
    assert smoked(plugin, model, tmp_path, by_node=True).judgement.judged_nodes == 1
    with pytest.raises(UsageError, match="x=1x1x16"):
        smoked(plugin, model, tmp_path, hints=Hints(dims={"n": 16}))


def test_the_command_says_how_it_judged(run, tmp_path):
    model = save(network(6, in_four_bits), tmp_path)
    original = save(network(6, in_float), tmp_path, "float.onnx")
    done = run("smoke", "--model", model, "--original", original).ok()
    for words in ("against the float model", "too ill-conditioned", "right in all 12 nodes"):
        assert words in done.stdout


def test_a_device_that_computes_in_float16_is_named_where_that_spoils_the_outputs(plugin, tmp_path):
    model = network(8, in_float)
    device = rounding_under_an_option(plugin, model)
    device.precision_with = lambda options: "fp16" if options else "fp32"
    result = smoked(device, model, tmp_path, options={"exclude_ops": "Celu"})
    assert (result.passed, result.divergence) == (False, None)
    assert result.judgement.precision_is_cause
    for words in ("Precision is the cause", "right in all 16 nodes"):
        assert words in result.message
