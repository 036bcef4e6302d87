"""A compiled model is all that a session needs, and gives the plain results, bit for bit."""

import json
import shutil

import numpy as np
import onnx
import pytest
from compiled.sampler import sampler, sampler_feeds
from compiled.support import (
    assert_same,
    compile_to,
    compiler_for,
    embedded_or_not,
    open_with,
    operators,
    settings_for,
    side_file,
)
from onnxruntime.capi.onnxruntime_pybind11_state import get_model_compatibility_for_ep_devices
from sessions.support import APART, READERS, SHARING, WEIGHT_BYTES, with_weights
from support.checks import Checked, check_network, error_of
from support.models import dense_layer, floats, ints, parse

from epforge.models import NAMES, generate
from epforge.models.decoder import genai_decoder, optimum_decoder
from epforge.models.decoder_layout import find_layout
from epforge.models.generation import Generation
from epforge.smoke.plugin import open_on_cpu

pytestmark = pytest.mark.native


@pytest.fixture
def path(tmp_path):
    return tmp_path / "compiled.onnx"


def check_like_plain(plugin, path, model, runs, **arguments):
    """Returns where the compiled model's nodes ran."""
    plain = Checked(plugin, model, allow_cpu=True, **arguments)
    compiled = plugin.open(path, allow_cpu=True, optimize=False, **arguments)
    for feeds in runs:
        assert_same(compiled.run(feeds), plain.run(**feeds))
    return compiled.placement


@pytest.mark.parametrize("name", NAMES)
def test_a_network_becomes_one_node(plugin, path, name):
    number = NAMES.index(name)
    dtype = "float16" if number % 3 == 2 and name != "quantized" else "float32"
    network = generate(name, dtype)
    compile_to(path, plugin, network.model, embed=number % 2 == 1)
    assert operators(path) == ["EPContext"]
    assert not onnx.load(path).graph.initializer

    compiled, plain = plugin.open(path), plugin.open(network.model, optimize=False)
    assert compiled.placement.partitions == (("EPContext",),)
    for batch in (1, 2):
        feeds = network.feeds(batch=batch)
        assert_same(compiled.run(feeds), plain.run(feeds))
    if name != "quantized":  # Its results may be a step off, so the sampler stands for it.
        check_network(plugin, compiled, network, feeds, "fp16" if dtype == "float16" else None)


@embedded_or_not
def test_each_form_of_weights_is_kept(plugin, path, embed):
    compile_to(path, plugin, sampler(), embed=embed)
    compiled = plugin.open(path, allow_cpu=True)
    plain = plugin.open(sampler(), allow_cpu=True, optimize=False)
    assert set(compiled.placement.provider_nodes) == {"EPContext"}
    for rows in (1, 3, 9):
        assert_same(compiled.run(sampler_feeds(rows)), plain.run(sampler_feeds(rows)))
    assert len(list(path.parent.iterdir())) == (1 if embed else 2)


def test_the_files_work_in_another_folder_and_the_model_under_another_name(plugin, tmp_path):
    (first := tmp_path / "first").mkdir()
    onnx.save(dense_layer(), first / "model.onnx")
    compile_to(first / "模型 1.onnx", plugin, first / "model.onnx", optimize=True)
    (first / "model.onnx").unlink()
    second = first.rename(tmp_path / "second")
    path = (second / "模型 1.onnx").rename(second / "other.onnx")
    Checked(plugin, dense_layer()).compare(
        plugin.open(path).run({"x": floats(3, 16)}), x=floats(3, 16)
    )


@embedded_or_not
def test_a_session_with_context_enable_runs_and_leaves_a_compiled_model(plugin, tmp_path, embed):
    onnx.save(dense_layer(), tmp_path / "model.onnx")
    settings = settings_for(plugin, ep__context_enable=1, ep__context_embed_mode=int(embed))
    session = open_with(plugin, tmp_path / "model.onnx", settings)
    assert session.placement.partitions
    assert not session.placement.cpu_nodes
    written = {"model.onnx", "model_ctx.onnx"}
    if not embed:
        written.add(side_file(tmp_path / "model_ctx.onnx").name)
    assert {file.name for file in tmp_path.iterdir()} == written

    x = floats(2, 16)
    outputs = Checked(plugin, dense_layer()).compare(session.run({"x": x}), x=x)
    assert_same(plugin.open(tmp_path / "model_ctx.onnx").run({"x": x}), outputs)


def test_a_model_is_compiled_and_opened_as_bytes(plugin, path):
    x = floats(2, 16)
    expected = Checked(plugin, dense_layer()).run(x=x)
    data = compiler_for(plugin, dense_layer(), embed=True).compile_to_bytes()
    assert_same(plugin.open(onnx.load_from_string(data)).run({"x": x}), expected)
    assert "ep.context_embed_mode=1" in error_of(
        compiler_for(plugin, dense_layer()).compile_to_bytes
    )

    data = compile_to(path, plugin, dense_layer()).read_bytes()
    assert "ep.context_file_path" in error_of(open_with, plugin, data, settings_for(plugin))
    session = open_with(plugin, data, settings_for(plugin, ep__context_file_path=path))
    assert_same(session.run({"x": x}), expected)


def test_compiling_twice_gives_the_same_data(plugin, path):
    first, second = (compile_to(path.with_stem(stem), plugin, sampler()) for stem in "ab")
    assert side_file(first).read_bytes() == side_file(second).read_bytes()


@pytest.mark.parametrize(
    "kind", ["MatMul", "Gemm with biases", "Conv with other pads", "batched MatMul"]
)
def test_partitions_that_share_a_weight_store_it_once(plugin, path, kind):
    model, runs = SHARING[kind]()
    embed = kind == "MatMul"
    compile_to(path, plugin, model, options=APART, embed=embed)
    assert operators(path) == ["EPContext", "Tanh"] * READERS
    # A convolution that is not dilated has a form of its own.
    copies = 2 if kind.startswith("Conv") else 1
    stored = sum(file.stat().st_size for file in path.parent.iterdir())
    assert WEIGHT_BYTES < stored < (copies + 0.2) * WEIGHT_BYTES
    placement = check_like_plain(plugin, path, model, runs, options=APART)
    assert placement.partitions == (("EPContext",),) * READERS
    assert placement.cpu_nodes == ("Tanh",) * READERS


def test_subgraphs_run_on_the_provider_too(plugin, path):
    model, runs = SHARING["branches"]()
    compile_to(path, plugin, model)
    placement = check_like_plain(plugin, path, model, runs)
    assert set(placement.cpu_nodes) == {"If"}
    assert sorted(placement.provider_nodes) == ["EPContext", *["MatMul"] * READERS]


def test_a_function_that_ort_spells_out_later_runs_on_the_provider_too(plugin, path):
    text = "(float[2, 8] x) => (y) { r = Relu(x) m = Mish(r) y = Neg(m) }"
    model, options = parse(text, opset=18), {"exclude_nodes": "m_node"}
    compile_to(path, plugin, model, options=options)
    assert operators(path).count("EPContext") == 2
    session = plugin.open(path)
    x = floats(2, 8)
    Checked(plugin, model).compare(session.run({"x": x}), x=x)


def test_a_table_is_stored_with_the_other_weights(plugin, path):
    model = with_weights("(int64[n] i) => (y) { y = Gather(table, i) }", table=floats(1100, 1024))
    compile_to(path, plugin, model)
    assert path.stat().st_size < 2000
    check_like_plain(plugin, path, model, [{"i": ints(0, 1099, -3)}])
    assert "y_node" in error_of(plugin.open(path).run, {"i": ints(1100)})


def test_a_weight_that_is_also_an_input_keeps_its_value(plugin, path):
    model = with_weights("(float[4] x, float[4] w) => (y) { y = Mul(x, w) }", w=floats(4, seed=1))
    compile_to(path, plugin, model)
    check_like_plain(plugin, path, model, [{"x": floats(4)}])


def test_ort_may_merge_inputs_and_drop_outputs_when_it_opens_the_model(plugin, path):
    model = parse("""(float[2, 3] x) => (y, z) {
        a = Tanh(x) b = Tanh(x) n = Neg(a) y = Mul(n, b) z = Shape(n) }""")
    options = {"exclude_ops": "Tanh,Shape"}
    compile_to(path, plugin, model, options=options)
    assert sorted(operators(path)) == ["EPContext", "Shape", "Tanh", "Tanh"]
    session = plugin.open(path, options=options, allow_cpu=True)
    assert session.placement.cpu_nodes == ("Tanh",)
    x = floats(2, 3)
    Checked(plugin, model).compare(session.run({"x": x}), x=x)


@embedded_or_not
def test_two_compiled_models_work_when_they_are_joined(plugin, tmp_path, embed):
    weights, parts = [floats(40, 40, seed=seed) for seed in (1, 2)], []
    for number, (source, result) in enumerate(["xh", "hy"]):
        signature = f"(float[2, 40] {source}) => (float[2, 40] {result})"
        text = f"{signature} {{ {result} = MatMul({source}, v) }}"
        model = with_weights(text, v=weights[number])
        parts.append(onnx.load(compile_to(tmp_path / f"{number}.onnx", plugin, model, embed=embed)))
        parts[-1].graph.node[0].name = f"part {number}"
    joined = parts[0]
    joined.graph.node.extend(parts[1].graph.node)
    joined.graph.value_info.append(joined.graph.output[0])
    joined.graph.output[0].name = "y"
    onnx.save(joined, tmp_path / "joined.onnx")
    [y] = plugin.open(tmp_path / "joined.onnx").run({"x": floats(2, 40)})
    np.testing.assert_allclose(y, floats(2, 40) @ weights[0] @ weights[1], atol=1e-3)


def used_twice(model, how):
    """`model` maps `x` to `y`, which has the same shape."""
    first, second = (onnx.compose.add_prefix(model, prefix) for prefix in ("a_", "b_"))
    if how != "in branches":
        links = [("a_y", "b_x")] if how == "in a row" else []
        first.graph.CopyFrom(onnx.compose.merge_graphs(first.graph, second.graph, links))
        return first
    choice = parse("(float[2, 40] a_x, float[2, 40] b_x, bool flag) => (y) { y = If(flag) }")
    for name, part in [("then_branch", first), ("else_branch", second)]:
        del part.graph.input[:]
        choice.graph.node[0].attribute.append(onnx.helper.make_attribute(name, part.graph))
    first.graph.CopyFrom(choice.graph)
    return first


@embedded_or_not
@pytest.mark.parametrize("how", ["in a row", "side by side", "in branches"])
def test_a_compiled_model_may_be_used_twice_in_another(plugin, path, embed, how):
    text = """(float[2, 40] x) => (float[2, 40] y) {
        p = MatMul(x, w) t = Tanh(p) q = MatMul(t, w) y = Mul(q, v) }"""
    model = with_weights(text, w=floats(40, 40) / 6, v=floats(40))
    compile_to(path, plugin, model, embed=embed, options=APART)
    onnx.save(used_twice(onnx.load(path), how), path)
    session = plugin.open(path, options=APART, allow_cpu=True)
    assert session.placement.provider_nodes == ("EPContext",) * 4
    checked = Checked(plugin, used_twice(model, how), allow_cpu=True)
    for flag in (True, False):
        given = {"a_x": floats(2, 40), "b_x": floats(2, 40, seed=1), "flag": np.array(flag)}
        feeds = {each.name: given[each.name] for each in session.ort.get_inputs()}
        checked.compare(session.run(feeds), **feeds)


@pytest.mark.parametrize(
    ("make", "capacity"),
    [(lambda: genai_decoder("float32", bits=4), 16), (optimum_decoder, None)],
    ids=["genai", "optimum"],
)
def test_a_decoder_gives_the_same_tokens_with_as_few_plans(
    plugin, tmp_path, monkeypatch, make, capacity
):
    model = make().model
    path = compile_to(tmp_path / "decoder.onnx", plugin, model)
    layout, plans = find_layout(model), []
    expected = Generation(open_on_cpu(model), layout).greedy([[5, 17, 3]], 8)
    for source in (model, path):
        (folder := tmp_path / str(len(plans))).mkdir()
        monkeypatch.chdir(folder)
        session = plugin.open(source, options={"dump_graphs": "1"}, optimize=False)
        shared = {"capacity": capacity, "device": plugin} if capacity else {}
        tokens = Generation(session, layout, **shared).greedy([[5, 17, 3]], 8)
        np.testing.assert_array_equal(tokens, expected)
        plans.append(len(list(folder.iterdir())))
    assert plans[0] == plans[1] < 8


def test_the_report_lists_a_compiled_partition(plugin, path, tmp_path):
    compile_to(path, plugin, dense_layer())
    plugin.open(path, options={"report_file": str(tmp_path / "report.json")})
    report = json.loads((tmp_path / "report.json").read_bytes())
    [partition] = report["partitions"]
    assert ([node["op_type"] for node in partition["nodes"]], report["refusals"]) == (
        ["EPContext"],
        [],
    )


def test_ort_can_ask_whether_a_compiled_model_suits_a_device(plugin, path):
    metadata = onnx.load(compile_to(path, plugin, dense_layer())).metadata_props
    [info] = (each.value for each in metadata if each.key.endswith(plugin.provider_name))

    def verdict(text):
        return get_model_compatibility_for_ep_devices([plugin.devices[0]], text).name

    assert verdict(info) == "EP_SUPPORTED_OPTIMAL"
    assert verdict(info + " of another kind") == "EP_UNSUPPORTED"
    assert verdict(info.replace("format 1", "format 2")) == "EP_UNSUPPORTED"


def test_a_download_cache_may_link_both_files(plugin, path, tmp_path):
    compile_to(path, plugin, dense_layer())
    blobs, snapshot = tmp_path / "blobs", tmp_path / "snapshot"
    for folder in (blobs, snapshot):
        folder.mkdir()
    for number, file in enumerate([side_file(path), path]):
        (snapshot / file.name).symlink_to(shutil.move(file, blobs / str(number)))
    check_like_plain(plugin, snapshot / path.name, dense_layer(), [{"x": floats(1, 16)}])
