"""`explain --dump`: valid models that give the original's numbers."""

import numpy as np
import onnx
import pytest
from explain.support import explained, parse, save
from onnx import helper, numpy_helper
from orchestrator.support import contents

from epforge.models import generate
from epforge.models.user import extract
from epforge.smoke.plugin import open_on_cpu
from epforge.verify.compare import network_error

pytestmark = pytest.mark.native

CONTROL_FLOW = """(float[n] x, bool choice, int64 trips) => (float[n] y) <float[1] k = {3.0}> {
    h = HardSwish(x)
    g = local.Bend(h)
    p = If(choice) <
        then_branch = yes () => (float[n] a) { m = Mul(g, k)  a = HardSwish(m) },
        else_branch = no () => (float[n] a) { m = Celu(g)  a = Mul(m, k) }
    >
    y = Loop(trips, , p) <
        body = body (int64 i, bool go, float[n] v) => (bool on, float[n] next) {
            on = Identity(go)  s = Tanh(v)  next = Add(s, g)
        }
    >
}"""
BEND = '<domain: "local", opset_import: ["": 17]> Bend (a) => (b) { t = Tanh(a)  b = Celu(t) }'


def checked(path):
    onnx.checker.check_model(path, full_check=True)
    return open_on_cpu(path)


def every_value(model, feeds, names):
    """The original's tensors, by their original names."""
    probe = onnx.ModelProto()
    probe.CopyFrom(model)
    names = sorted(set(names) - feeds.keys())
    del probe.graph.output[:]
    probe.graph.output.extend(extract.untyped(names))
    return {**feeds, **dict(zip(names, open_on_cpu(probe).run(feeds), strict=True))}


@pytest.mark.parametrize(
    ("name", "excluded"), [("resnet", "Add"), ("bert", "Softmax,Unsqueeze"), ("yolo", "Concat")]
)
def test_each_partition_and_the_whole_give_the_originals_numbers(plugin, tmp_path, name, excluded):
    network, dump = generate(name), tmp_path / "dump"
    result = explained(plugin, network.model, tmp_path, dump=dump, exclude_ops=excluded)
    count = len(result["partitions"])
    assert count > 2
    assert len(list(dump.iterdir())) == count + 1
    # Not the sizes that were assumed, so free dimensions must have stayed free.
    feeds = network.feeds(batch=3, length=7)

    whole = onnx.load(dump / "partitioned.onnx")
    assert [node.domain for node in whole.graph.node].count("epforge") == count
    assert len(whole.functions) == count
    assert {node.op_type for node in whole.graph.node if not node.domain} == {
        each["op_type"] for each in result["refusals"]
    }
    actual = checked(dump / "partitioned.onnx").run(feeds)
    assert network_error(actual, open_on_cpu(network.model).run(feeds)) < 1e-5

    crossing = [t["name"] for p in result["partitions"] for t in (*p["inputs"], *p["outputs"])]
    values = every_value(network.model, feeds, crossing)
    for partition in result["partitions"]:
        session = checked(dump / f"partition_{partition['number']}.onnx")
        outputs = session.run({each["name"]: values[each["name"]] for each in partition["inputs"]})
        for output, each in zip(outputs, partition["outputs"], strict=True):
            np.testing.assert_allclose(output, values[each["name"]], rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize(
    "options", [{}, {"exclude_ops": "HardSwish"}], ids=["taken", "spelled out"]
)
def test_subgraphs_and_functions(plugin, tmp_path, options):
    model, dump = parse(CONTROL_FLOW, functions=BEND), tmp_path / "dump"
    result = explained(plugin, model, tmp_path, dump=dump, **options)
    inside = {each["subgraph"] for each in result["partitions"]}
    assert inside == {None, "p_node/then_branch", "p_node/else_branch", "y_node/body"}
    for path in dump.iterdir():
        checked(path)
    for choice in (True, False):
        feeds = {"x": np.float32([-2, 0.5, 4]), "choice": np.array(choice), "trips": np.array(2)}
        actual = open_on_cpu(dump / "partitioned.onnx").run(feeds)
        np.testing.assert_allclose(actual, open_on_cpu(model).run(feeds), atol=1e-6)


def test_an_old_model_whose_weights_are_among_its_inputs(plugin, tmp_path):
    model = parse(
        "(float[2] x, float[2] w) => (float[2] y) <float[2] w = {1, 2}> { y = Add(x, w) }", opset=9
    )
    model.ir_version = 3
    explained(plugin, model, tmp_path, dump=tmp_path / "dump")
    for path in (tmp_path / "dump").iterdir():
        assert [value.name for value in onnx.load(path).graph.input] == ["x"]
        assert checked(path).run({"x": np.float32([1, 1])})[0].tolist() == [2, 3]


def with_a_sparse_weight(model):
    [dense] = model.graph.initializer
    values, places = np.float32([3]), np.int64([[0, 1]])
    sparse = [numpy_helper.from_array(values, "w"), numpy_helper.from_array(places)]
    model.graph.sparse_initializer.append(helper.make_sparse_tensor(*sparse, dense.dims))
    del model.graph.initializer[:]
    return model.SerializeToString()


def with_the_domain_spelled_out(model):
    model.opset_import[0].domain = "ai.onnx"
    return model.SerializeToString()


def with_a_name_in_gbk(model):
    return model.SerializeToString().replace(b"a_node", "甲节点".encode("gbk"))


@pytest.mark.parametrize(
    "write", [with_a_sparse_weight, with_the_domain_spelled_out, with_a_name_in_gbk]
)
def test_rarer_ways_to_write_a_model(plugin, tmp_path, write):
    model = parse("""(float[1, 2] x) => (float[1, 2] y) <float[1, 2] w = {0, 3}> {
        a = Add(x, w)  b = Celu(a)  y = Mul(b, w)
    }""")
    (tmp_path / "model.onnx").write_bytes(write(model))
    result = explained(plugin, tmp_path / "model.onnx", tmp_path, dump=tmp_path / "dump")
    assert result["coverage"]["work"] == {"offloaded": 4, "total": 6, "percent": 66.6}
    x = np.float32([[1, 2]])
    assert checked(tmp_path / "dump/partition_1.onnx").run({"x": x})[0].tolist() == [[1, 5]]
    [y] = checked(tmp_path / "dump/partitioned.onnx").run({"x": x})
    np.testing.assert_allclose(y, [[0, 3 * 5]], rtol=1e-6)


def test_orts_own_operators_in_a_loop(plugin, tmp_path):
    """ONNX infers no type behind them."""
    model = parse("""(float[n, 2] x, int64 trips) => (float[n, 2] y) {
        g = com.microsoft.Trilu(x)
        y = Loop(trips, , x) <
            body = body (int64 i, bool go, float[n, 2] v) => (bool on, float[n, 2] next) {
                on = Not(go)  a = Add(v, g)  b = com.microsoft.Trilu(a)  next = Tanh(b)
            }
        >
    }""")
    dump = tmp_path / "dump"
    result = explained(plugin, model, tmp_path, dump=dump)
    [last] = (each for each in result["partitions"] if "next_node" in each["nodes"])
    for path in dump.iterdir():
        checked(path)
    b = np.float32([[1, 2], [3, 4], [5, 6]])
    [actual] = open_on_cpu(dump / f"partition_{last['number']}.onnx").run({"b": b})
    np.testing.assert_allclose(actual, np.tanh(b), rtol=1e-6)


def test_ranks_that_only_a_run_of_each_subgraph_can_tell(plugin, tmp_path):
    """As in exported decoders. The checker wants them, also of the branch that is not taken."""
    model = parse("""(float[1, n] x, bool choice) => (float[n] y) <float[2, 1] start = {1, 2}> {
        h = Tanh(x)
        y = If(choice) <
            then_branch = yes () => (float[n] p) { z = Squeeze(h)  a = Celu(z)  p = Tanh(a) },
            else_branch = no () => (float[n] q) {
                k = Squeeze(h)
                trips = Size(k)
                sum = Loop(trips, , start) <
                    body = body (int64 i, bool go, float[] v) => (bool on, float[] next) {
                        on = Identity(go)  b = Celu(v)  c = Mul(b, k)  next = Tanh(c)
                    }
                >
                q = ReduceMax<axes = [0], keepdims = 0>(sum)
            }
        >
    }""")
    dump = tmp_path / "dump"
    result = explained(plugin, model, tmp_path, dump=dump)
    shapes = {t["name"]: t["shape"] for each in result["partitions"] for t in each["inputs"]}
    assert (shapes["a"], shapes["b"], shapes["k"]) == ([16], [2, 1], [16])
    assert not [note for note in result["notes"] if "unknown" in note]
    for path in dump.iterdir():
        checked(path)


def test_large_weights_go_from_external_data_to_external_data(plugin, tmp_path, monkeypatch):
    monkeypatch.setattr(extract, "_MAX_EMBEDDED", 0)
    network, dump = generate("vgg"), tmp_path / "dump"
    feeds = network.feeds()
    expected = open_on_cpu(network.model).run(feeds)
    path = save(network.model, tmp_path, save_as_external_data=True, location="weights.bin")
    explained(plugin, path, tmp_path, dump=dump)
    (tmp_path / "weights.bin").unlink()
    for name in ("partition_1.onnx", "partitioned.onnx"):
        assert (dump / f"{name}.data").exists()
        assert network_error(checked(dump / name).run(feeds), expected) < 1e-5


def test_a_dump_replaces_the_last_and_no_name_becomes_a_path(run, tmp_path):
    model = parse("(float[2] x) => (float[2] y) { a = Tanh(x)  b = Celu(a)  y = Tanh(b) }")
    model.graph.name = model.graph.node[0].name = "../../escaped"
    dump = tmp_path / "输出 folder"
    dump.mkdir()
    (dump / "partition_9.onnx").write_text("the user's")
    run("explain", save(model, tmp_path), "--dump", dump).ok()
    names = ["partition_1.onnx", "partition_2.onnx", "partition_9.onnx", "partitioned.onnx"]
    assert sorted(path.name for path in dump.glob("[!.]*")) == names

    before = contents(dump)
    run("explain", "model.onnx", "--dump", dump, "--option", "typo=1").fails(2)
    run("explain", dump / "partition_2.onnx", "--dump", dump).fails(2, "overwrite the input")
    assert contents(dump) == before

    run("explain", "model.onnx", "--dump", dump, "--option", "exclude_nodes=y_node").ok()
    names.remove("partition_2.onnx")
    assert sorted(path.name for path in dump.glob("[!.]*")) == names
