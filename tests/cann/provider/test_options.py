"""Provider options. `precision_mode`, `enable_cann_graph` and `report_file` have own files."""

import pytest
from cann.provider.support import counting
from support.checks import Checked, error_of
from support.models import dense_layer, floats, parse

from epforge.models.builder import GraphBuilder

pytestmark = pytest.mark.native

MEBIBYTE = 2**20

WITHOUT_EFFECT = {
    "arena_extend_strategy": "kSameAsRequested",
    "enable_cann_subgraph": "1",
    "dump_om_model": "1",
    "op_select_impl_mode": "high_performance",
    "optypelist_for_implmode": "Gelu",
}

BAD_VALUES = {
    "device_id": ["-1", "zero", "0.0", "0x0", "9" * 30],
    "npu_mem_limit": ["-1", "2GB", "1e9", "1.5", "9" * 30],
    "precision_mode": ["fp16", "force_fp64"],
    "enable_cann_graph": ["2", "maybe"],
    "dump_graphs": ["-1", "maybe"],
}


@pytest.mark.parametrize("name", WITHOUT_EFFECT)
def test_an_option_of_the_built_in_provider_warns_that_it_has_no_effect(cann, capfd, name):
    checked = Checked(cann, dense_layer(), options={name: WITHOUT_EFFECT[name]})
    [warning] = [line for line in capfd.readouterr().err.splitlines() if name in line]
    assert "no effect" in warning
    checked.run(x=floats(2, 16))


def test_good_options_log_nothing(cann, capfd):
    options = {"device_id": "0", "npu_mem_limit": str(2**40), "dump_graphs": "0"}
    Checked(cann, dense_layer(), options=options).run(x=floats(2, 16))
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize("value", ["True", "False", "true", "false"])
def test_a_switch_takes_the_spellings_that_python_gives(cann, value):
    """The built-in provider's documentation passes `True`, which ORT turns into "True"."""
    Checked(cann, dense_layer(), options={"enable_cann_graph": value}).run(x=floats(2, 16))


@pytest.mark.parametrize("name", ["npu_mem_limt", "gpu_mem_limit", "选项"])
def test_an_unknown_option_is_an_error_that_lists_the_known_ones(cann, name):
    message = error_of(cann.open, dense_layer(), options={name: "1"})
    assert name in message
    assert "npu_mem_limit" in message


@pytest.mark.parametrize(
    ("name", "value"), [(name, value) for name in BAD_VALUES for value in BAD_VALUES[name]]
)
def test_a_bad_value_is_an_error_that_names_option_and_value(cann, name, value):
    message = error_of(cann.open, dense_layer(), options={name: value})
    assert name in message
    assert value in message


def test_options_belong_to_one_session(cann, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    other = cann.open(dense_layer(), options={"npu_mem_limit": "65536", "dump_graphs": "1"})
    Checked(cann, dense_layer()).run(x=floats(20000, 16))
    assert other.placement.partitions
    assert list(tmp_path.iterdir()) == []


def test_weights_beyond_the_memory_limit_are_an_error(cann):
    def open_and_run():
        session = cann.open(dense_layer(1024), options={"npu_mem_limit": str(MEBIBYTE)})
        session.run({"x": floats(1, 1024)})

    assert "npu_mem_limit" in error_of(open_and_run)


def wide_in_the_middle():
    """Its intermediate has 4 KiB for each row, where input and output have 4 bytes."""
    g = GraphBuilder("wide", opset=17)
    wide = g.op("Mul", g.input("x", ["rows", 1]), g.weight(1024))
    g.output(g.op("ReduceMax", wide, axes=[1]))
    return g.model()


def test_a_run_beyond_the_memory_limit_fails_and_smaller_ones_go_on(cann):
    checked = Checked(cann, wide_in_the_middle(), options={"npu_mem_limit": str(4 * MEBIBYTE)})
    for _ in range(2):
        checked.run(x=floats(8, 1))
        assert "npu_mem_limit" in error_of(checked.session.run, {"x": floats(2048, 1)})


@pytest.mark.emulated
def test_growing_runs_stay_within_the_memory_limit(cann, emulator):
    limit = 5 * MEBIBYTE
    checked = Checked(cann, wide_in_the_middle(), options={"npu_mem_limit": str(limit)})
    with counting(emulator) as counts:
        for rows in range(100, 800, 100):
            checked.run(x=floats(rows, 1))
    assert 0 < counts["live.device_bytes"] <= limit


def test_dump_graphs_lists_each_plan(cann, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model = parse("(float[n, 7] x) => (y) { hidden = Tanh(x) y = Softmax(hidden) }")
    sessions = [Checked(cann, model, options={"dump_graphs": "1"}) for _ in range(2)]
    for rows in (123, 456, 123):
        sessions[0].run(x=floats(rows, 7))
    sessions[1].run(x=floats(789, 7))
    listings = [path.read_text() for path in tmp_path.glob("epforge_*.txt")]
    assert len(listings) == len(list(tmp_path.iterdir())) == 3
    for rows in (123, 456, 789):
        [listing] = [text for text in listings if f"[{rows}, 7]" in text]
        assert all(word in listing for word in ("Tanh", "Softmax", "hidden_node"))
