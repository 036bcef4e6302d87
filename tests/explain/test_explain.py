"""What `explain` reports, against what a real session does."""

import pytest
from explain.support import epforge, explained, parse, save

from epforge.models import NAMES, generate
from epforge.models.user.subject import Hints

pytestmark = pytest.mark.native

MIXED = """(float[batch, 64] x, float[64, 32] w) => (float[batch, 32] y) {
    a = MatMul(x, w)  b = Celu(a)  c = Celu(b)  d = Tanh(c)  e = Hardmax(x)
    f = MatMul(e, w)  y = Mul(d, f)
}"""


def placements(result):
    return sorted(sorted(each["operators"].items()) for each in result["partitions"])


def real_placements(plugin, model, **options):
    partitions = plugin.open(model, options=options, allow_cpu=True).placement.partitions
    return sorted(sorted((op, each.count(op)) for op in set(each)) for each in partitions)


def test_partitions_shares_boundaries_and_ranked_refusals(plugin, tmp_path):
    result = explained(plugin, parse(MIXED), tmp_path, hints=Hints(dims={"batch": 8}))
    product, narrow, wide = 2 * 8 * 64 * 32, 8 * 32, 8 * 64
    offloaded = 2 * product + 2 * narrow
    assert result["coverage"] == {
        "nodes": {"offloaded": 4, "total": 7, "percent": 57.1},
        "work": {"offloaded": offloaded, "total": offloaded + 2 * narrow + wide, "percent": 98.4},
    }
    assert placements(result) == real_placements(plugin, parse(MIXED))
    last = next(each for each in result["partitions"] if "y_node" in each["nodes"])
    tensor = {"type": "float", "shape": [8, 32], "bytes": 1024}
    assert {"name": "c", **tensor, "from": "CPU"} in last["inputs"]
    assert last["outputs"] == [{"name": "y", **tensor, "to": ["output"]}]
    atan = result["refusals"][0]
    assert (atan["nodes"], atan["boundary_bytes"]) == (["b_node", "c_node"], 2048)
    assert "Celu" in atan["reason"]


def test_one_costly_refusal_outranks_many_cheap_ones(plugin, tmp_path):
    result = explained(plugin, parse(MIXED), tmp_path, exclude_nodes="f_node")
    assert [each["op_type"] for each in result["refusals"]] == ["MatMul", "Celu", "Hardmax"]


@pytest.mark.parametrize("dtype", ["float32", "float16"])
@pytest.mark.parametrize("name", NAMES)
def test_it_agrees_with_a_real_session(plugin, tmp_path, name, dtype):
    """The CPU's own graph would differ: ORT spells out functions for it, and adds casts."""
    model = generate(name, dtype).model
    for options in ({}, {"exclude_ops": "Add,HardSwish", "min_partition_size": "2"}):
        result = explained(plugin, model, tmp_path, **options)
        assert placements(result) == real_placements(plugin, model, **options)
        assert not [note for note in result["notes"] if "unknown" in note]


def test_the_parts_of_a_refused_function_are_placed_as_in_a_session(plugin, tmp_path):
    model = parse(
        """(float[4] x) => (float[4] y) {
        a = Tanh(x)  b = ThresholdedRelu(a)  c = Swish(b)  d = Tanh(c)  e = Swish(d)  y = Add(e, a)
    }""",
        opset=24,
    )
    result = explained(plugin, model, tmp_path, exclude_nodes="c_node")
    assert placements(result) == real_placements(plugin, model, exclude_nodes="c_node")


def test_it_is_about_the_optimised_graph(plugin, tmp_path):
    model = parse("""(float[2, 2] x) => (float[2, 2] y) <float[2, 2] w = {1, 2, 3, 4}> {
        k = Celu(w)  i = Identity(x)  p = MatMul(i, k)  y = Add(p, w)
    }""")
    result = explained(plugin, model, tmp_path)
    assert (placements(result), result["refusals"]) == ([[("Gemm", 1)]], [])
    assert "optimised" in result["graph"]


def test_shapes_that_only_a_run_can_tell(plugin, tmp_path):
    model = parse("""(float[n, 6] x) => (y) {
        g = com.microsoft.Gelu(x)  z = NonZero(g)  f = Cast<to = 1>(z)  a = Celu(f)  y = Tanh(a)
    }""")
    result = explained(plugin, model, tmp_path, hints=Hints(shapes={"x": (5, 6)}))
    assert result["partitions"][-1]["outputs"][0]["shape"] == [2, 30]
    assert result["inputs"] == [{"name": "x", "shape": [5, 6], "assumed": False}]


def test_a_model_that_nothing_can_run_is_still_explained(plugin, tmp_path):
    model = parse("(bfloat16[2] x, float[2] z) => (y, t) { y = Hardmax(x)  t = Tanh(z) }")
    result = explained(plugin, model, tmp_path)
    assert [each["op_type"] for each in result["refusals"]] == ["Hardmax"]
    assert any("No session can be opened" in note for note in result["notes"])


def test_a_model_of_constants_has_no_coverage(plugin, tmp_path):
    model = parse("() => (float[1] y) <float[1] w = {1}> { y = Tanh(w) }")
    assert explained(plugin, model, tmp_path)["coverage"]["work"]["percent"] == 0


def test_the_command_on_every_provider(provider, plugin, build_dir, tmp_path):
    path = save(parse(MIXED), tmp_path)
    words = ["--build-dir", build_dir, "--json", "--providers", provider.name, path]
    document = epforge("explain", "--shape", "x=8x64", "--min-coverage", "57", *words).ok().json()
    assert (document["schema"], document["status"]) == (1, "passed")
    result = document["providers"][provider.name]
    assert (result["ran_on"], result["device"]) == (provider.runtime.kind, plugin.chip)
    assert result["coverage"]["nodes"]["offloaded"] == 4


def test_the_gate_fails_after_showing_why(run, tmp_path):
    model = parse(MIXED)
    model.graph.node[1].name = "\x1b[2J[bold]\n"
    options = ["--option", "exclude_nodes=nowhere", "--no-optimize"]
    done = run("explain", save(model, tmp_path), "--min-coverage", "57.2", *options)
    done.fails(1, "57.1% of the nodes", "57.2%")
    assert "'nowhere'" in done.stderr
    for words in ("optimisations off", "x=1x64 (assumed)", "from CPU", r"\x1b[2J[bold]\n", "Celu"):
        assert words in done.stdout


def test_a_bad_option_is_named(run, tmp_path):
    done = run("explain", save(parse(MIXED), tmp_path), "--option", "exclude_op=Add")
    done.fails(2, "'exclude_op' is unknown", "exclude_ops")


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["--shape", "x=1xx2"], "NAME=1x3x224x224"),
        (["--dim", "batch=-1"], "batch=8"),
        (["--dim", "batch=1", "--dim", "batch=2"], "two different"),
        (["--min-coverage", "nan"], "percentage"),
        (["--html", "model.onnx"], "overwrite"),
        (["--dump", "model.onnx"], "is a file"),
        (["--build-dir", "nowhere"], "epforge build"),
    ],
)
def test_bad_usage(tmp_path, words, cause):
    save(parse(MIXED), tmp_path)
    epforge("explain", "model.onnx", *words, cwd=tmp_path).fails(2, cause)
