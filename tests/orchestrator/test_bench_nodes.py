"""`bench --per-node` puts each node into one group, with what both sides ran for it."""

import json
from collections import Counter

import onnx
import pytest
from explain.support import epforge
from sessions.support import SHARING
from support.models import floats, parse

from epforge.bench.decoders import texts_for
from epforge.bench.per_node import profile
from epforge.bench.results import Steps, Task
from epforge.models import generate
from epforge.models.decoder_layout import find_layout

pytestmark = pytest.mark.native


def groups_of(provider, plugin, folder, model, feeds, steps=None, **options):
    onnx.save(model, path := folder / "model.onnx")
    task = Task(provider.library, provider.provider_name, options, path, None, [feeds], 1, 0, None)
    return profile(Task(**vars(task) | {"steps": steps}), plugin)["groups"]


def types(group):
    return Counter(node["op_type"] for node in group["nodes"])


@pytest.mark.parametrize("name", ["resnet", "quantized"])
def test_each_convolution_has_a_group_of_its_own(provider, plugin, tmp_path, name):
    network = generate(name)
    groups = groups_of(provider, plugin, tmp_path, network.model, network.feeds(batch=1))
    names = [node["name"] for group in groups for node in group["nodes"]]
    assert len(names) == len(set(names))
    layers = [group for group in groups if types(group)["Conv"]]
    count = sum(node.op_type == "Conv" for node in network.model.graph.node)
    assert sum(types(group)["Conv"] for group in layers) == count
    for group in layers:
        assert sum("Conv" in kernel for kernel in group["cpu_kernels"]) == types(group)["Conv"]
        assert group["provider_seconds"] > 0 < group["cpu_seconds"]
        # The two sides may give an Add of two convolutions to different ones.
        assert types(group)["Conv"] <= 1 + types(group)["Add"]


def test_a_spelled_out_layer_norm_is_within_one_group(provider, plugin, tmp_path):
    network = generate("bert")
    groups = groups_of(provider, plugin, tmp_path, network.model, network.feeds(batch=1))
    norms = [types(group) for group in groups if types(group)["Sqrt"]]
    assert len(norms) == sum(node.op_type == "Sqrt" for node in network.model.graph.node) > 2
    assert all(each["ReduceMean"] == 2 and each["Pow"] == 1 for each in norms)


def test_an_if_includes_its_branches(provider, plugin, tmp_path):
    model, [feeds, _] = SHARING["branches"]()
    groups = groups_of(provider, plugin, tmp_path, model, feeds)
    choices = [group for group in groups if types(group)["If"]]
    assert [group["cpu_kernels"] for group in choices] == [["If"]] * 4
    assert not any(node["on_provider"] for group in choices for node in group["nodes"])
    assert sum(group["cpu_kernels"].count("MatMul") for group in groups) == 1


def test_a_decoder_s_repeat_is_all_its_tokens(provider, plugin, tmp_path):
    model = generate("decoder").model
    calls = []
    for tokens in (1, 2):
        steps = Steps("decoding", 4, tokens, find_layout(model), 0)
        groups = groups_of(provider, plugin, tmp_path, model, texts_for(steps)(0), steps)
        attention = [group for group in groups if types(group)["GroupQueryAttention"]]
        assert attention
        assert all(group["provider_seconds"] > 0 < group["cpu_seconds"] for group in attention)
        calls.append(sum(group["calls"] or 0 for group in attention))
    # A token that does not fill the cache may take more calls than the last one.
    assert 2 * calls[0] <= calls[1] <= 3 * calls[0]


@pytest.fixture
def bench(provider, plugin, tmp_path):
    model = generate("matmul").model
    model.graph.node[0].name = 'the "first" \\ 层'
    onnx.save(model, tmp_path / "model.onnx")
    flags = ["--providers", provider.name, "--library", provider.library, "--model", "model.onnx"]
    flags += ["--build-dir", provider.library.parents[1], "--threads", "1", "--latency-only"]
    return lambda *words: epforge("bench", *flags, "--seconds", "0.02", *words, cwd=tmp_path)


def test_the_table_and_the_trace(provider, bench, tmp_path):
    done = bench("--trace", "trace.json", "--json", "--option", "exclude_ops=Softmax")
    assert done.status == 0, done.stderr
    [row] = json.loads(done.stdout)["results"]
    assert row["per_node"].keys() == {"groups", "has_kernels"}

    events = json.loads((tmp_path / "trace.json").read_bytes())["traceEvents"]
    tracks = {e["tid"]: e["args"]["name"] for e in events if e["name"] == "thread_name"}
    ours = provider.name + " (EMULATED)" * (provider.runtime.kind == "emulated")
    assert list(tracks.values()) == [ours, "ORT's CPU provider"]
    for track in tracks:
        slices = [each for each in events if each["ph"] == "X" and each["tid"] == track]
        assert any('the "first" \\ 层' in each["args"]["nodes"] for each in slices)
        assert min(each["ts"] for each in slices) == 0

    (tmp_path / "saved.json").write_text(done.stdout)
    table = epforge("bench", "--from-json", "saved.json", cwd=tmp_path).stdout.partition("by node")[
        2
    ]
    assert 'the "first"' in table
    assert "Softmax on the CPU" in table
    assert ("Calls" in table) == (provider.name == "cann")
    assert (f"{provider.name}, ms" in table) == (provider.runtime.kind == "hardware")


def test_a_trace_replaces_no_input(bench, tmp_path):
    before = (tmp_path / "model.onnx").read_bytes()
    done = bench("--trace", "model.onnx")
    assert (done.status, (tmp_path / "model.onnx").read_bytes()) == (2, before)
    assert "--trace would overwrite the input" in done.stderr


def test_an_excluded_node_stays_on_the_cpu_while_it_is_profiled(provider, plugin, tmp_path):
    model = parse("(float[4, 8] x) => (y) { a = Tanh(x) b = Sigmoid(a) y = Exp(b) }")
    onnx.save(model, path := tmp_path / "model.onnx")
    options, feeds = {"exclude_nodes": " b_node"}, [{"x": floats(4, 8)}]
    task = Task(provider.library, provider.provider_name, options, path, None, feeds, 1, 0, None)
    events = profile(task, plugin)["trace"]["provider"]
    assert {each["args"]["kernel"] for each in events if "kernel" in each["args"]} == {
        "Tanh",
        "Exp",
    }
