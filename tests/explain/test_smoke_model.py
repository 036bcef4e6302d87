"""`smoke --model`: comparisons, and the search for a fault that was planted in the emulator."""

import shlex
from xml.etree import ElementTree

import numpy as np
import onnx
import pytest
from explain.planted import Faulty, smoked
from explain.support import celu, epforge, model_result, parse, save
from models.test_full_size import with_random_weights
from onnx import numpy_helper
from orchestrator.support import contents

from epforge.base.errors import UsageError
from epforge.models import generate
from epforge.models.user.subject import Subject
from epforge.verify.compare import Tolerance
from epforge.verify.own_model import check
from epforge.verify.trial import Trial

pytestmark = pytest.mark.native

MIXED = "(float[n, 3] x) => (float[n, 3] y) { a = Tanh(x)  y = Celu(a) }"


def checked(plugin, model, folder, **keywords):
    return check(plugin, folder, Trial(Subject(save(model, folder)), **keywords)).model


@pytest.mark.parametrize(("name", "dtype"), [("bert", "float32"), ("resnet", "float16")])
def test_a_model_passes_with_seeded_inputs(plugin, tmp_path, name, dtype):
    result = checked(
        plugin, generate(name, dtype).model, tmp_path, allow_fallback=dtype != "float32"
    )
    assert result.passed, result.message
    assert result.provider_nodes > 0
    assert 0 < result.error <= result.tolerance


def test_fallback_fails_unless_it_is_allowed(plugin, tmp_path):
    result = checked(plugin, parse(MIXED), tmp_path)
    assert not result.passed
    assert "1 of 2 nodes fell back" in result.message
    assert "Celu is not implemented" in result.message
    result = checked(plugin, parse(MIXED), tmp_path, allow_fallback=True)
    assert (result.passed, result.provider_nodes, result.cpu_nodes) == (True, 1, 1)


def test_a_run_wholly_on_the_cpu_never_passes(plugin, tmp_path):
    model = parse("(float[3] x) => (y) { y = Celu(x) }")
    assert not checked(plugin, model, tmp_path, allow_fallback=True).passed


def test_outputs_that_are_all_nan_prove_nothing(plugin, tmp_path):
    np.savez(tmp_path / "in.npz", x=np.full((1, 3), np.nan, np.float32))
    with pytest.raises(UsageError, match="proves nothing"):
        checked(plugin, parse(MIXED), tmp_path, inputs=tmp_path / "in.npz")


def test_every_set_of_test_data_is_run_and_its_outputs_count(plugin, tmp_path):
    for number, slip in ((2, 0), (10, 0.5)):
        folder = tmp_path / f"test_data_set_{number}"
        folder.mkdir()
        x = np.linspace(-1, 1, 3 * number, dtype=np.float32).reshape(-1, 3)
        onnx.save_tensor(numpy_helper.from_array(x), folder / "input_0.pb")
        y = celu(np.tanh(x)) + np.float32(slip)
        onnx.save_tensor(numpy_helper.from_array(y), folder / "output_0.pb")
    result = checked(plugin, parse(MIXED), tmp_path, inputs=tmp_path, allow_fallback=True)
    assert "test_data_set_10" in result.message
    assert "check the stored ones" in result.message
    assert checked(
        plugin, parse(MIXED), tmp_path, inputs=tmp_path, allow_fallback=True, atol=1
    ).passed


@pytest.mark.parametrize(
    ("rtol", "atol", "actual", "expected", "agrees"),
    [
        (1e-3, None, [100.0, 0.05], [100.0, 0.0], True),
        (1e-3, None, [100.0, 0.2], [100.0, 0.0], False),
        (1e-3, 0.01, [100.0, 0.05], [100.0, 0.0], False),
        (1e-3, 0.01, [100.1, 0.01], [100.0, 0.0], True),
        (1, None, [np.nan, 1.0], [1.0, 1.0], False),
        (1, 1, [1.0, 1.0], [np.inf, 1.0], False),
        (0, None, [np.nan, -np.inf], [np.nan, -np.inf], True),
        (1e-2, None, [1000], [1001], False),
        (0, None, [2**62], [2**62 + 1], False),
        (0, None, [True], [False], False),
        (1, 1, [1.0], [[1.0]], False),
        (0, None, ["a"], ["b"], False),
        (0, None, 1.0, 2.0, False),
        (0, None, [], [], True),
    ],
)
def test_tolerances(rtol, atol, actual, expected, agrees):
    difference = Tolerance(rtol, atol).compare(np.array(actual), np.array(expected))
    assert (difference.problem == "") == agrees


def test_the_worst_value_of_a_large_tensor_is_named():
    expected = np.ones((3, 100_000), np.float32)
    expected[2, -1] = 100
    actual = expected.copy()
    actual[0, :3], actual[1, 7], actual[2, 9] = (1.05, 2, 2), 5, 3
    difference = Tolerance(1e-3, None).compare(actual, expected)
    assert "4 of 300,000 values off, such as 5.0 instead of 1.0 at [1, 7]" in difference.problem
    assert (difference.error, difference.allowed) == pytest.approx((0.04, 1e-3))


@pytest.mark.emulated
def test_a_planted_fault_is_found_in_resnet_50(emulated, tmp_path):
    model = with_random_weights("resnet50")
    [pool] = (node for node in model.graph.node if node.op_type == "MaxPool")
    done = emulated("aclnnMaxPool", "--model", save(model, tmp_path), "--junit", "junit.xml")
    done.fails(1, f"MaxPool node {pool.name!r}", "alone")
    (tmp_path / "model.onnx").unlink()
    found = model_result(done)["divergence"]
    assert (found["node"], found["nodes"]) == (pool.name, 1)
    onnx.checker.check_model(found["reproducer"], full_check=True)
    [case] = ElementTree.parse(tmp_path / "junit.xml").iter("testcase")
    assert pool.name in case.find("failure").text
    assert "emulated" in case.get("classname")

    flags = shlex.split(model_result(done)["message"].rpartition(": ")[2])
    emulated("", *flags).ok()
    before = contents(tmp_path / "found/cann")
    for _ in range(2):
        emulated("aclnnMaxPool", *flags).fails(1, pool.name, "found/cann-2/reproducer.onnx")
    assert contents(tmp_path / "found/cann") == before


@pytest.mark.emulated
def test_a_reproducer_avoids_files_that_only_look_like_one(emulated, tmp_path):
    model = parse("(float[4] x, float[4] z) => (float[4] y) { a = Exp(x)  y = Add(a, z) }")
    (tmp_path / "found/cann").mkdir(parents=True)
    (tmp_path / "found/cann/input_1.pb").write_text("the user's")
    emulated("aclnnExp", "--model", save(model, tmp_path)).fails(1, "found/cann-2")
    assert contents(tmp_path / "found/cann") == {"input_1.pb": b"the user's"}


@pytest.mark.emulated
def test_a_fault_far_into_a_model_with_a_sequence(emulated, tmp_path):
    """The search takes a part of the graph at a time, and carries values from part to part."""
    steps = "  ".join(f"t{n + 1} = Neg(t{n})" for n in range(300))
    model = parse(f"""(float[4] t0) => (float[4] y) <int64 first = {{0}}> {{
        kept = SequenceConstruct(t0)  {steps}
        again = SequenceAt(kept, first)  sum = Add(again, t300)  y = Exp(sum)
    }}""")
    done = emulated("aclnnExp", "--model", save(model, tmp_path), "--allow-fallback")
    assert model_result(done)["divergence"]["node"] == "y_node"


@pytest.mark.emulated
def test_a_fault_in_a_fused_kernel_takes_the_pattern_along(emulated, tmp_path):
    model = generate("bert").model
    done = emulated("aclnnGeluV2", "--model", save(model, tmp_path)).fails(1, "Mul node")
    reproducer = onnx.load(model_result(done)["divergence"]["reproducer"])
    assert "Erf" in [node.op_type for node in reproducer.graph.node]
    assert len(reproducer.graph.node) <= 8


@pytest.mark.emulated
def test_a_fault_that_constant_outputs_would_hide(emulated, tmp_path):
    model = parse("""(float[4] x) => (float[4] y) <float zero = {0}> {
        a = Sin(x)  b = Exp(a)  y = Mul(b, zero)
    }""")
    model.graph.node[1].name = "<&\x01"
    done = emulated("aclnnExp", "--model", save(model, tmp_path), "--junit", "junit.xml")
    assert model_result(done.fails(1, "constant"))["divergence"]["node"] == "<&\x01"
    assert ElementTree.parse(tmp_path / "junit.xml").getroot().get("failures") == "1"


def test_a_fault_that_shows_only_while_values_stay_inside(plugin, tmp_path):
    """No kernel has such a fault, so a wrapper spoils `c` unless `a` is an output too."""

    def spoil(model, _):
        if "a" not in [value.name for value in model.graph.output]:
            for node in model.graph.node:
                node.op_type = "Abs" if node.name == "c_node" else node.op_type

    # A layer with weights starts a new stretch, so only the whole graph shows the fault then.
    for between in ("Tanh", "MatMul"):
        operands = "a, w" if between == "MatMul" else "a"
        model = parse(f"""(float[4, 2] x) => (float[4, 2] y) <float[2, 2] w = {{1, 2, 3, 4}}> {{
            a = Tanh(x)  b = {between}({operands})  c = Sigmoid(b)  d = Tanh(c)  y = Tanh(d)
        }}""")
        found = smoked(Faulty(plugin, spoil), model, tmp_path).divergence
        assert (found.node, found.nodes) == ("c_node", 1)


def test_the_command_keeps_the_builds_report(run, build_dir, tmp_path):
    before = (build_dir / "report.json").read_bytes()
    np.savez(tmp_path / "in.npz", x=np.eye(3, dtype=np.float32))
    words = ["--inputs", "in.npz", "--rtol", "1e-4", "--atol", "1e-5", "--junit", "out/junit.xml"]
    done = run("smoke", "--model", save(parse(MIXED), tmp_path), "--allow-fallback", *words).ok()
    assert "1/2 nodes" in done.stdout
    suites = ElementTree.parse(tmp_path / "out/junit.xml").getroot()
    assert (suites.get("tests"), suites.get("failures")) == ("1", "0")
    assert (build_dir / "report.json").read_bytes() == before


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["--rtol", "0"], "--rtol needs --model"),
        (["--model", "absent.onnx"], "does not exist"),
        (["--model", "m", "--atol", "nan"], "not a number"),
        (["--model", "m", "--inputs", "i", "--dim", "n=1"], "seeded inputs"),
    ],
)
def test_bad_usage(tmp_path, words, cause):
    epforge("smoke", *words, cwd=tmp_path).fails(2, cause)
