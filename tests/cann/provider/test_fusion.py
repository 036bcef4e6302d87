"""Patterns that older opsets spell out run as one kernel. What only resembles them does not."""

import numpy as np
import pytest
from cann.provider.support import counting, kernels
from support.checks import Checked
from support.models import floats, parse

from epforge.models import generate

pytestmark = [pytest.mark.native, pytest.mark.emulated]

CONSTANTS = {
    "half": 0.5,
    "one": 1,
    "two": 2,
    "three": 3,
    "root_two": 2**0.5,
    "inverse_root_two": 0.5**0.5,
    "root_two_over_pi": (2 / np.pi) ** 0.5,
    "cubic": 0.044715,
    "epsilon": 1e-5,
    "near_half": 0.51,
    "near_one": 1.02,
    "near_root_two": 1.39,
    "near_cubic": 0.046,
}

STANDARDIZE = """
    mean = ReduceMean<axes = [-1]>(x)
    centred = Sub(x, mean)
    squares = Pow(centred, two)
    variance = ReduceMean<axes = [-1]>(squares)
    padded = Add(variance, epsilon)
    deviation = Sqrt(padded)
    normal = Div(centred, deviation)"""
LAYER_NORM = f"""{STANDARDIZE}
    scaled = Mul(normal, scale)
    y = Add(scaled, bias)"""
GELU = """
    narrowed = Div(x, root_two)
    curve = Erf(narrowed)
    gate = Add(curve, one)
    gated = Mul(x, gate)
    y = Mul(gated, half)"""
GELU_TANH = """
    cube = Pow(x, three)
    term = Mul(cube, cubic)
    sum = Add(x, term)
    narrowed = Mul(sum, root_two_over_pi)
    curve = Tanh(narrowed)
    gate = Add(curve, one)
    halved = Mul(x, half)
    y = Mul(halved, gate)"""
SILU = """
    gate = Sigmoid(x)
    y = Mul(x, gate)"""


def edit(text, *changes):
    for old, new in zip(changes[::2], changes[1::2], strict=True):
        assert old in text
        text = text.replace(old, new)
    return text


FUSED = {
    "LayerNorm": ("LayerNorm", LAYER_NORM),
    "LayerNorm, axis counted from the front": ("LayerNorm", edit(LAYER_NORM, "[-1]", "[2]")),
    "LayerNorm without weights": ("LayerNorm", edit(STANDARDIZE, "normal =", "y =")),
    "LayerNorm over two axes": ("LayerNorm", edit(STANDARDIZE, "normal =", "y =", "-1", "1, 2")),
    "LayerNorm, squared by Mul": (
        "LayerNorm",
        edit(LAYER_NORM, "Pow(centred, two)", "Mul(centred, centred)"),
    ),
    "LayerNorm, operands swapped": (
        "LayerNorm",
        edit(LAYER_NORM, "normal, scale", "scale, normal", "scaled, bias", "bias, scaled"),
    ),
    "GELU": ("GeluV2", GELU),
    "GELU, by the inverse": ("GeluV2", edit(GELU, "Div(x, root_two)", "Mul(x, inverse_root_two)")),
    "GELU, halved first": ("GeluV2", edit(GELU, "x, gate", "x, half", "d, half", "d, gate")),
    "GELU, gate halved": ("GeluV2", edit(GELU, "x, gate", "half, gate", "d, half", "d, x")),
    "GELU by tanh": ("GeluV2", GELU_TANH),
    "GELU by tanh, cubed by Mul": (
        "GeluV2",
        edit(GELU_TANH, "cube = Pow(x, three)", "square = Mul(x, x) cube = Mul(x, square)"),
    ),
    "SiLU": ("Silu", SILU),
    "SiLU, operands swapped": ("Silu", edit(SILU, "x, gate", "gate, x")),
}

NEAR_MISSES = {
    "LayerNorm over a middle axis": edit(LAYER_NORM, "[-1]", "[1]"),
    "LayerNorm, axes that disagree": edit(LAYER_NORM, "[-1]>(squares)", "[1]>(squares)"),
    "LayerNorm, axis dropped": edit(LAYER_NORM, "[-1]>(x)", "[-1], keepdims = 0>(x)"),
    "LayerNorm, another's mean": edit(LAYER_NORM, "[-1]>(x)", "[-1]>(z)"),
    "LayerNorm, sign turned": edit(LAYER_NORM, "Sub(x, mean)", "Sub(mean, x)"),
    "LayerNorm, not centred": edit(LAYER_NORM, "Div(centred,", "Div(x,"),
    "LayerNorm, a sum": edit(LAYER_NORM, "variance = ReduceMean", "variance = ReduceSum"),
    "LayerNorm, epsilon outside": edit(
        LAYER_NORM, "Add(variance, epsilon)", "Sqrt(variance)", "Sqrt(padded)", "Add(padded, half)"
    ),
    "LayerNorm, epsilon a vector": edit(LAYER_NORM, "epsilon", "scale"),
    "GELU, another divisor": edit(GELU, "root_two", "near_root_two"),
    "GELU, another offset": edit(GELU, "one", "near_one"),
    "GELU, another factor": edit(GELU, "half", "near_half"),
    "GELU, divided the other way": edit(GELU, "x, root_two", "root_two, x"),
    "GELU, gating another": edit(GELU, "x, gate", "z, gate"),
    "GELU by tanh, another cubic": edit(GELU_TANH, "cubic", "near_cubic"),
    "GELU by tanh, a square": edit(GELU_TANH, "three", "two"),
    "GELU by tanh, cubing another": edit(GELU_TANH, "Pow(x,", "Pow(z,"),
    "SiLU, gating another": edit(SILU, "x, gate", "z, gate"),
    "SiLU, a sum": edit(SILU, "Mul", "Add"),
}


def launch(cann, emulator, body, outputs="y"):
    """Run `body`, check its results, and return the kernels that it took."""
    weights = [f"float {name} = {{{float(value)}}}" for name, value in CONSTANTS.items()]
    weights += ["float[4] scale = {0.5, 1.0, 1.5, 2.0}", "float[4] bias = {0.1, -0.2, 0.3, 0.0}"]
    weights += ["float[4, 1] column = {0.5, 1.0, 1.5, 2.0}", "float[1, 1, 1, 1] deep_half = {0.5}"]
    used = ", ".join(w for w in weights if f"{w.split(' = ')[0].split()[-1]}" in body)
    header = f"(float[n, 4, 4] x, float[n, 4, 4] z) => ({outputs})"
    checked = Checked(cann, parse(f"{header} <{used}> {{ {body} }}", opset=11))
    with counting(emulator) as counts:
        checked.run(x=2 * floats(4, 4, 4), z=floats(4, 4, 4, seed=1))
    return kernels(counts)


@pytest.mark.parametrize("name", FUSED)
def test_a_pattern_is_one_kernel(cann, emulator, name):
    kernel, body = FUSED[name]
    assert launch(cann, emulator, body) == {kernel: 1}


@pytest.mark.parametrize("name", NEAR_MISSES)
def test_a_near_miss_is_not_fused(cann, emulator, name):
    launched = launch(cann, emulator, NEAR_MISSES[name])
    assert launched
    assert not {"LayerNorm", "GeluV2", "Silu"} & set(launched)


@pytest.mark.parametrize(
    ("body", "inner"),
    [
        *[(LAYER_NORM, inner) for inner in ("mean", "centred", "deviation", "normal", "scaled")],
        (GELU, "curve"),
        (GELU, "gated"),
        (GELU_TANH, "gate"),
        (SILU, "gate"),
    ],
    ids=lambda text: text if text.isalpha() else "",
)
def test_a_value_inside_a_pattern_can_be_an_output(cann, emulator, body, inner):
    assert sum(launch(cann, emulator, body, f"y, {inner}").values()) > 1


def test_a_scale_along_another_axis_stays_outside_layer_norm(cann, emulator):
    body = edit(LAYER_NORM, "normal, scale", "normal, column")
    assert launch(cann, emulator, body) == {"LayerNorm": 1, "Mul": 1, "Add": 1}


def test_a_constant_that_adds_an_axis_still_adds_it(cann, emulator):
    assert launch(cann, emulator, edit(GELU, "half", "deep_half"))


@pytest.mark.parametrize("dtype", ["float32", "float16"])
@pytest.mark.parametrize("optimize", [True, False], ids=["optimised", "unoptimised"])
def test_every_pattern_of_a_transformer_is_fused(cann, emulator, dtype, optimize):
    network = generate("bert", dtype)
    session = cann.open(network.model, optimize=optimize)
    with counting(emulator) as counts:
        session.run(network.feeds(batch=2))
    launched = kernels(counts)
    assert (launched["LayerNorm"], launched["GeluV2"]) == (5, 2)
    assert not {"Mean", "Erf", "Sqrt"} & set(launched)
