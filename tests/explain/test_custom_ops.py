"""--custom-ops, with the example Foo. A process keeps such a library, so these run commands."""

import os
import shlex
import subprocess

import numpy as np
import onnx
import onnxruntime
import pytest
from explain.support import epforge, model_result, parse, save
from explain.test_bad_models import LFS
from onnx import numpy_helper
from orchestrator.support import ROOT

pytestmark = pytest.mark.native

MIXED = """(float[n, 1, 3] x) => (float[n, 4, 3] y) <float[4, 1] w = {1, -2, 0.5, 3}> {
    a = Tanh(x)  b = Foo(a, w)  c = Mul(b, b)  d = Foo(c, a)  y = Sigmoid(d)
}"""
X = np.linspace(-2, 2, 15, dtype=np.float32).reshape(5, 1, 3)
A = np.tanh(X)
C = (A + np.float32([[1], [-2], [0.5], [3]])) ** 2
Y = 1 / (1 + np.exp(-(C + A)))

BRANCHES = """(float[n] x, bool choice) => (float[n] y) {
    y = If(choice) <
        then_branch = yes () => (float[n] p) { a = Tanh(x)  b = Foo(a, x)  p = Mul(b, b) },
        else_branch = no () => (float[n] q) { q = Celu(x) }
    >
}"""


@pytest.fixture(scope="module")
def foo(tmp_path_factory):
    tree = tmp_path_factory.mktemp("库 with spaces")
    flags = ["--provider-path", ROOT / "examples", "--config", "Debug"]
    epforge("build", "--providers", "foo", "--build-dir", tree, "--no-smoke", *flags).ok()
    return tree / "lib/libepforge_foo.so"


def with_foo(text, folder):
    model = parse(text.replace("Foo", "epforge.examples.Foo"))
    model.opset_import.add(domain="epforge.examples", version=1)
    return save(model, folder)


def run_dumped(path, foo, **feeds):
    onnx.checker.check_model(path, full_check=True)
    options = onnxruntime.SessionOptions()
    options.register_custom_ops_library(str(foo))
    [output] = onnxruntime.InferenceSession(path, options).run(None, feeds)
    return output


def compiled(source, path):
    compiler = os.environ.get("CXX", "c++")
    command = [compiler, "-shared", "-fPIC", "-x", "c++", "-", "-o", path]
    subprocess.run(command, input=source, text=True, check=True)
    return path


def test_foo_between_partitions_gives_numpys_numbers(foo, provider, plugin, build_dir, tmp_path):
    for name, array in (("input_0.pb", X), ("output_0.pb", Y)):
        onnx.save_tensor(numpy_helper.from_array(array), tmp_path / name)
    words = ["--model", with_foo(MIXED, tmp_path), "--inputs", tmp_path, "--custom-ops", foo]
    done = epforge(
        "smoke", *words, "--build-dir", build_dir, "--providers", provider.name, "--json"
    )
    result = model_result(done.ok())
    assert (result["passed"], result["provider_nodes"], result["cpu_nodes"]) == (True, 3, 2)


def test_other_nodes_on_the_cpu_are_still_a_fallback(foo, run, tmp_path):
    model = with_foo(MIXED.replace("Sigmoid", "Celu"), tmp_path)
    done = run("smoke", "--model", model, "--custom-ops", foo)
    done.fails(1, "1 of 5 nodes fell back to the CPU (Celu); Celu: ")


def test_custom_operators_alone_prove_nothing(foo, run, tmp_path):
    model = with_foo("(float[3] x) => (float[3] y) { y = Foo(x, x) }", tmp_path)
    run("smoke", "--model", model, "--custom-ops", foo).fails(1, "no node ran on the provider")


def test_explain_sees_through_foo_and_its_dump_runs(foo, run, tmp_path):
    words = ["--custom-ops", foo, "--dim", "n=2", "--dump", "dump", "--json"]
    [result] = run("explain", with_foo(MIXED, tmp_path), *words).ok().json()["providers"].values()
    assert [each["nodes"] for each in result["partitions"]] == [["a_node"], ["c_node"], ["y_node"]]
    assert result["partitions"][1]["inputs"] == [
        {"name": "b", "type": "float", "shape": [2, 4, 3], "bytes": 96, "from": "CPU"}
    ]
    [refusal] = result["refusals"]
    assert (refusal["domain"], refusal["nodes"]) == ("epforge.examples", ["b_node", "d_node"])
    assert result["notes"] == []

    dump = tmp_path / "dump"
    np.testing.assert_allclose(run_dumped(dump / "partitioned.onnx", foo, x=X), Y, atol=1e-5)
    np.testing.assert_allclose(run_dumped(dump / "partition_3.onnx", foo, d=C + A), Y, atol=1e-5)


def test_the_dump_of_a_branch_with_foo(foo, run, tmp_path):
    run("explain", with_foo(BRANCHES, tmp_path), "--custom-ops", foo, "--dump", "dump").ok()
    dump, x = tmp_path / "dump", X.ravel()
    np.testing.assert_array_equal(run_dumped(dump / "partition_2.onnx", foo, b=x), x * x)
    y = run_dumped(dump / "partitioned.onnx", foo, x=x, choice=np.array(True))
    np.testing.assert_allclose(y, (np.tanh(x) + x) ** 2, atol=1e-5)


@pytest.mark.emulated
def test_a_fault_behind_foo_is_found_and_reproduced(foo, emulated, tmp_path):
    done = emulated("aclnnMul", "--model", with_foo(MIXED, tmp_path), "--custom-ops", foo)
    result = model_result(done.fails(1, "Mul node 'c_node'", "alone"))
    flags = shlex.split(result["message"].rpartition(": ")[2])
    assert flags[-2:] == ["--custom-ops", str(foo)]
    emulated("aclnnMul", *flags).fails(1, "c_node")


def test_collect_lets_ort_optimise_around_foo(foo, tmp_path):
    text = """(float[2, 2] x, float[2, 2] w) => (float[2, 2] y) {
        p = MatMul(x, w)  s = Add(p, w)  y = Foo(s, x)
    }"""
    without = epforge("ops", "collect", with_foo(text, tmp_path)).ok()
    assert "--custom-ops" in without.stderr
    done = epforge("ops", "collect", tmp_path, "--custom-ops", foo).ok()
    assert done.stdout.splitlines()[1:] == ["ai.onnx;17;Add,Gemm,MatMul", "epforge.examples;1;Foo"]
    assert done.stderr == ""


@pytest.mark.parametrize("command", [["explain"], ["smoke", "--model"]])
def test_a_missing_library_is_asked_for(run, tmp_path, command):
    run(*command, with_foo(MIXED, tmp_path)).fails(2, "Foo", "--custom-ops")


@pytest.mark.parametrize(
    ("make", "status", "cause"),
    [
        (lambda path, foo: None, 2, "does not exist"),
        (lambda path, foo: path.write_bytes(LFS), 2, "Git LFS pointer"),
        (lambda path, foo: path.write_text("text"), 2, "not a shared library"),
        (lambda path, foo: path.write_bytes(foo.read_bytes()[:20_000]), 2, "truncated"),
        (lambda path, foo: compiled("", path), 2, "does not export RegisterCustomOps"),
        (lambda path, foo: compiled("extern int lost; int n = lost;", path), 2, "symbol: lost"),
        (
            lambda path, foo: compiled(
                'extern "C" void RegisterCustomOps() { __builtin_abort(); }', path
            ),
            1,
            "crashed (Aborted) while loading",
        ),
    ],
    ids=["absent", "pointer", "text", "cut", "no entry", "unlinked", "crashing"],
)
def test_a_bad_library_is_named(foo, run, tmp_path, make, status, cause):
    make(tmp_path / "libbad.so", foo)
    done = run("smoke", "--model", with_foo(MIXED, tmp_path), "--custom-ops", "libbad.so")
    done.fails(status, "libbad.so", cause)
