"""Graphs that are legal but unusual, each against ORT's CPU provider.

Celu stands for any operator that the provider lacks.
"""

import numpy as np
import onnx
import pytest
from cann.provider.support import with_and_without_capture
from onnx import numpy_helper
from support.checks import Checked, error_of, open_with_report
from support.models import floats, ints, parse

pytestmark = pytest.mark.native

with_and_without_optimizer = pytest.mark.parametrize("optimize", [False, True], ids=["raw", "opt"])

#: Each takes `x`, and names the operators that may stay on the CPU.
GRAPHS = {
    "an output is the input": ("=> (x, y) { y = Neg(x) }", ""),
    "an output is a constant": ("=> (c, y) <float[2] c = {1, 2}> { y = Neg(x) }", ""),
    "an output is listed twice": ("=> (y, y) { y = Neg(x) }", ""),
    "an output is read again": ("=> (a, y) { a = Neg(x) b = Exp(a) y = Add(a, b) }", ""),
    "outputs are views of one value": (
        "=> (a, b, c) { a = Neg(x) b = Identity(a) c = Flatten<axis = 0>(b) }",
        "",
    ),
    "outputs are views of the input": (
        "=> (a, b) { a = Flatten<axis = 0>(x) b = Identity(x) }",
        "",
    ),
    "outputs are views of a constant": (
        "=> (a, y) <float[1, 2] c = {1, 2}> { a = Squeeze(c) y = Neg(x) }",
        "",
    ),
    "only shapes leave": ("=> (s, n) { a = Neg(x) s = Shape(a) n = Size(a) }", ""),
    "a node is dead": ("=> (y) { a = Exp(x) dead = Neg(a) y = Abs(x) }", "Neg"),
    "parts of a split are dead": ("=> (b) { a, b = Split<axis = 1>(x) }", ""),
    "a constant feeds the CPU": (
        "=> (y) <float[4] c = {1, 2, 3, 4}> { a = Neg(c) b = Celu(a) y = Add(x, b) }",
        "Celu",
    ),
    "a shape crosses the CPU": (
        """=> (y) <int64[1] k = {-1}> {
            s = Shape(x)  a = Celu(x)  flat = Reshape(a, k)  y = Reshape(flat, s) }""",
        "Celu",
    ),
    "a shape is computed on the CPU": (
        """=> (y) <int64[2] k = {3, 3}, int64[2] one = {1, 1}> {
            s = Shape(x)  m = Mod(s, k)  r = Add(m, one)  y = Tile(x, r) }""",
        "Mod",
    ),
    "a shape is computed on the device": (
        """=> (y) <float zero = {0}, int64[1] first = {0}, int64[1] flat = {-1}> {
            row = Reshape(x, flat)  positive = Greater(row, zero)  ones = Cast<to = 7>(positive)
            count = ReduceSum(ones)  y = Slice(row, first, count) }""",
        "",
    ),
    "arithmetic that no kernel has follows the CPU": (
        """=> (y) { s = Shape(x)  short = Cast<to = 5>(s)  a = Celu(x)  t = Shape(a)
            other = Cast<to = 5>(t)  less = GreaterOrEqual(short, other)  y = Not(less) }""",
        "Celu",
    ),
    "a shape is both data and a parameter": (
        """=> (y, s) { s = Shape(x)  f = Cast<to = 1>(s)  total = ReduceSum(f)
            y = Expand(total, s) }""",
        "",
    ),
    "the CPU decides an extent": (
        "=> (y) { a = Relu(x)  where = NonZero(a)  y = Transpose(where) }",
        "NonZero",
    ),
    "a sequence passes by": (
        """=> (y) <int64 i = {1}> { a = Neg(x)  list = SequenceConstruct(x, a)
            b = SequenceAt(list, i)  y = Exp(b) }""",
        "SequenceConstruct SequenceAt",
    ),
    "a string passes by": (
        "=> (y) { a = Floor(x)  text = Cast<to = 8>(a)  b = Cast<to = 1>(text)  y = Neg(b) }",
        "Cast",
    ),
    "an attribute is a type": (
        """=> (y, has) { none = Optional<type = float[4]>()  has = OptionalHasElement(none)
            y = Neg(x) }""",
        "Optional OptionalHasElement",
    ),
    "branches read outer values and constants": (
        """=> (y) <float[4] c = {1, 2, 3, 4}, int64 two = {2}, int64[1] flat = {-1}> {
            a = Neg(x)  n = Size(x)  half = Div(n, two)  many = Greater(half, two)
            b = If(many) <
                then_branch = t () => (float[] p) { q = Add(a, c)  p = Reshape(q, flat) },
                else_branch = e () => (float[] r) { r = Mul(x, c) }>
            y = Abs(b) }""",
        "If",
    ),
    "branches are alike but for a constant": (
        """=> (y) <int64 four = {4}> { n = Size(x)  many = Greater(n, four)
            y = If(many) <
                then_branch = g () => (float[n, 4] p) <float c = {2}> { p = Mul(x, c) },
                else_branch = g () => (float[n, 4] p) <float c = {3}> { p = Mul(x, c) }> }""",
        "If",
    ),
    "a loop's state grows": (
        """=> (y, steps) <int64 trips = {40}, bool on = {1}> { a = Neg(x)
            b, steps = Loop(trips, on, a) <body = g (int64 i, bool go, float[] state)
                => (bool again, float[] next, float step) {
                    again = Identity(go)  step = Cast<to = 1>(i)  row = Mul(x, step)
                    next = Concat<axis = 0>(state, row) }>
            y = Abs(b) }""",
        "Loop",
    ),
    "a loop's input hides an outer constant": (
        """=> (y) <int64 trips = {3}, bool on = {1}, float[4] c = {1, 2, 3, 4}> { a = Add(x, c)
            y = Loop(trips, on, a) <body = g (int64 i, bool go, float[n, 4] c)
                => (bool again, float[n, 4] next) { again = Identity(go)  next = Add(c, c) }> }""",
        "Loop",
    ),
    "a scan": (
        """=> (total, y) <float[1, 4] zero = {0, 0, 0, 0}, int64[1] axis = {0}> {
            rows = Concat<axis = 0>(x, zero)  first = Squeeze(zero, axis)
            total, b = Scan(first, rows) <num_scan_inputs = 1, body = g (float[4] sum, float[4] row)
                => (float[4] next, float[4] out) { next = Add(sum, row)  out = Tanh(next) }>
            y = Neg(b) }""",
        "Scan",
    ),
}


def on_rows(body, opset=17):
    return parse(f"(float[n, 4] x) {body}", opset)


@with_and_without_capture
@with_and_without_optimizer
@pytest.mark.parametrize("name", GRAPHS)
def test_an_odd_graph(cann, name, optimize, options):
    body, on_cpu = GRAPHS[name]
    checked = Checked(cann, on_rows(body), optimize=optimize, options=options, allow_cpu=True)
    assert checked.placement.partitions
    assert set(checked.placement.cpu_nodes) <= set(on_cpu.split())
    for seed, rows in enumerate([3, 3, 1, 0, 3]):
        checked.run(x=floats(rows, 4, seed=seed))


@with_and_without_optimizer
def test_an_initializer_can_be_overridden(cann, optimize):
    model = parse("""(float[2, 4] x, float[4] c = {1, 2, 3, 4}, int64[2] to = {4, 2}) => (y) {
        a = Add(x, c)
        y = Reshape(a, to)
    }""")
    checked = Checked(cann, model, optimize=optimize)
    for given in [{}, {"c": floats(4)}, {"to": ints(1, 8)}, {}]:
        checked.run(x=floats(2, 4), **given)


@pytest.mark.parametrize("width", [4, 2000])
def test_external_weights_reach_the_graph_and_its_branches(cann, tmp_path, width):
    model = parse("""(float[1, n] x, bool flag) => (y) {
        a = Mul(x, w)
        y = If(flag) <then_branch = t () => (float[] p) { p = Add(a, w) },
                      else_branch = e () => (float[] q) { q = Sub(a, v) }>
    }""")
    x, w, v = (floats(1, width, seed=seed) for seed in range(3))
    model.graph.initializer.extend(map(numpy_helper.from_array, (w, v), "wv"))
    path = tmp_path / "model.onnx"
    onnx.save(model, path, save_as_external_data=True, size_threshold=0)
    session = cann.open(path, allow_cpu=True)
    assert session.placement.cpu_nodes == ("If",)
    for flag, expected in [(True, x * w + w), (False, x * w - v)]:
        np.testing.assert_allclose(session.run({"x": x, "flag": np.array(flag)})[0], expected)


@with_and_without_optimizer
def test_a_local_function_runs_on_the_device(cann, tmp_path, optimize):
    model = onnx.parser.parse_model("""<ir_version: 10, opset_import: ["": 17, "local": 1]>
        model (float[n, 4] x) => (y) { a = local.Twice(x)  y = local.Twice(a) }
        <domain: "local", opset_import: ["": 17]> Twice (v) => (w) { w = Add(v, v) }""")
    Checked(cann, model, optimize=optimize).run(x=floats(3, 4))
    assert open_with_report(cann, model, tmp_path)[1]["refusals"] == []


@pytest.mark.parametrize("rest", ["y = Identity(a)", "y = Celu(a)", "b = Celu(a) y = Neg(b)"])
def test_refusals_outlast_the_inlining_of_a_function(cann, tmp_path, rest):
    """ORT offers the graph again once it has spelled out CastLike, which it has no kernel for."""
    model = on_rows(f"=> (y) {{ a = CastLike(x, x) {rest} }}")
    checked, report = open_with_report(cann, model, tmp_path)
    checked.run(x=floats(3, 4))
    refused = sorted(refusal["op_type"] for refusal in report["refusals"])
    assert refused == sorted(["CastLike", *checked.placement.cpu_nodes])


@pytest.mark.parametrize(
    "body",
    [
        "y = Softmax(x)",
        "y = ReduceMax<axes = [0]>(x)",
        "y = Transpose(x)",
        "s = Shape(x) y = Tile(x, s)",
        "a = Concat<axis = -1>(x, x) b, y = Split<axis = -1>(a)",
    ],
)
def test_an_unknown_rank(cann, body):
    checked = Checked(cann, parse(f"(float[] x) => (y) {{ {body} }}"))
    for shape in [(3,), (2, 3), (2, 1, 3), (2, 0), (2,) * 5, (2,) * 7]:
        checked.run(x=floats(*shape))


@pytest.mark.parametrize("repeats", [(2, 2, 2, 2, 2), (1, 2, 3, 1, 2, 2), (2,) * 8])
def test_a_tile_along_many_axes(cann, repeats):
    shape = [2] * len(repeats)
    model = parse(f"(float{shape} x, int64[{len(shape)}] r) => (y) {{ y = Tile(x, r) }}")
    Checked(cann, model).run(x=floats(*shape), r=ints(*repeats))


@pytest.mark.parametrize(("data", "affine"), [("float16", "float"), ("float", "float16")])
def test_ort_s_own_layer_normalization_may_mix_types(cann, data, affine):
    inputs = f"{data}[2, 8] x, {affine}[8] w, {affine}[8] b"
    model = parse(f"({inputs}) => (y) {{ y = LayerNormalization(x, w, b) }}", opset=14)
    x = floats(2, 8).astype("float32" if data == "float" else data)
    w, b = (floats(8, seed=s).astype("float32" if affine == "float" else affine) for s in (1, 2))
    (y,) = cann.open(model).run({"x": x, "w": w, "b": b})
    centered = x - x.mean(1, keepdims=True, dtype=float)
    assert y.dtype == w.dtype
    np.testing.assert_allclose(y, centered / centered.std(1, keepdims=True) * w + b, atol=1e-2)


@pytest.mark.parametrize("extents", [(2**40, 4), (2**62, 2**62), (-1, 4), (2**63 - 1, 1)])
@pytest.mark.parametrize("rest", ["y = Neg(big)", "y = ReduceMax(big)"])
def test_a_huge_extent_is_an_error_and_the_session_goes_on(cann, extents, rest):
    model = parse(f"(float[1] x, int64[2] to) => (y) {{ big = Expand(x, to) {rest} }}")
    checked = Checked(cann, model)
    assert "_node" in error_of(checked.session.run, {"x": floats(1), "to": ints(*extents)})
    checked.run(x=floats(1), to=ints(2, 4))


@pytest.mark.parametrize("op_type", ["Add", "Sub", "Mul"])
@pytest.mark.parametrize("constant", [2**63 - 1, -(2**63) + 1, 6364136223846793005])
def test_arithmetic_on_shapes_wraps_around(cann, op_type, constant):
    model = on_rows(f"=> (y) <int64 k = {{{constant}}}> {{ s = Shape(x)  y = {op_type}(k, s) }}")
    (y,) = cann.open(model).run({"x": floats(3, 4)})
    function = {"Add": np.add, "Sub": np.subtract, "Mul": np.multiply}[op_type]
    np.testing.assert_array_equal(y, function(ints(constant), ints(3, 4)))


@pytest.mark.parametrize("count", [1, 2, 5])
def test_a_mean_of_float16_does_not_overflow(cann, count):
    model = parse(f"(float16[3] x) => (y) {{ y = Mean({', '.join('x' * count)}) }}")
    x = np.array([60000, -40000, 1], np.float16)
    np.testing.assert_array_equal(cann.open(model).run({"x": x})[0], x)


def test_an_omitted_part_of_a_concat_is_refused(cann, tmp_path):
    model = on_rows("=> (y) { y = Concat<axis = 0>(x, x) }")
    model.graph.node[0].input.insert(1, "")
    _, report = open_with_report(cann, model, tmp_path)
    assert [refusal["reason"] for refusal in report["refusals"]] == ["input 1 is missing"]
