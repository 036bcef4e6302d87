"""Weights that the caller gives a session take the place of the model's."""

import json

import numpy as np
import onnx
import onnxruntime
import pytest
from sessions.support import with_weights
from support.models import floats, ints

from epforge.smoke.plugin import open_on_cpu
from epforge.verify.compare import check_close

pytestmark = pytest.mark.native

PRODUCT = "(float[2, 64] x) => (y) { y = MatMul(x, w) }"


class Given:
    """A session with `add_initializer`, and the operators that it leaves to the CPU."""

    def __init__(self, plugin, model, weights, settings=None, **options):
        settings = settings or onnxruntime.SessionOptions()
        settings.add_session_config_entry("session.record_ep_graph_assignment_info", "1")
        settings.add_provider_for_devices([plugin.devices[0]], options)
        self._values = {k: onnxruntime.OrtValue.ortvalue_from_numpy(v) for k, v in weights.items()}
        for name, value in self._values.items():
            settings.add_initializer(name, value)
        source = model.SerializeToString() if isinstance(model, onnx.ModelProto) else model
        self.session = onnxruntime.InferenceSession(source, settings, enable_fallback=0)
        self.cpu_nodes = [
            node.op_type
            for group in self.session.get_provider_graph_assignment_info()
            if group.ep_name != plugin.provider_name
            for node in group.get_nodes()
        ]

    def check(self, reference, **feeds):
        """`reference` is the model with the given weights written into it."""
        expected = open_on_cpu(reference).run(feeds)
        for actual, wanted in zip(self.session.run(None, feeds), expected, strict=True):
            check_close(actual, wanted, 2e-4)


@pytest.mark.parametrize(
    ("shape", "body", "weights", "given"),
    [
        ((2, 64), "y = MatMul(x, w)", {"w": (64, 64)}, "w"),
        ((2, 4), "y = MatMul(x, w)", {"w": (4, 4)}, "w"),
        ((2, 64), "y = Gemm(x, w, b)", {"w": (64, 64), "b": (64,)}, "b"),
        ((1, 16, 20, 20), "y = Conv(x, w, b)", {"w": (16, 16, 3, 3), "b": (16,)}, "wb"),
        ((2, 64), "y = Mul(x, w)", {"w": ()}, "w"),
    ],
)
def test_given_weights_are_used_on_the_provider(plugin, shape, body, weights, given):
    text = f"(float{list(shape)} x) => (y) {{ {body} }}"
    own = {name: floats(*extents) for name, extents in weights.items()}
    replaced = {name: floats(*weights[name], seed=1) for name in given}
    session = Given(plugin, with_weights(text, **own), replaced)
    assert session.cpu_nodes == []
    session.check(with_weights(text, **own | replaced), x=floats(*shape, seed=2))


def test_a_given_table_is_looked_up(plugin):
    text = "(int64[3] i) => (y) { y = Gather(w, i) }"
    table = floats(1024, 1024, seed=1)
    session = Given(plugin, with_weights(text, w=floats(1024, 1024)), {"w": table})
    assert session.cpu_nodes == []
    session.check(with_weights(text, w=table), i=ints(5, 0, 1023))


def test_given_indices_are_used(plugin):
    text = "(float[5, 2] x) => (y) { y = Gather(x, w) }"
    session = Given(plugin, with_weights(text, w=ints(0, 1)), {"w": ints(4, -2)})
    assert session.cpu_nodes == []
    session.check(with_weights(text, w=ints(4, -2)), x=floats(5, 2))


def test_the_cpu_and_the_provider_read_the_same_given_weight(plugin):
    text = "(float[64, 64] x) => (y) { a = MatMul(x, w) b = Sub(a, w) y = MatMul(b, w) }"
    w = floats(64, 64, seed=1) / 8
    session = Given(plugin, with_weights(text, w=floats(64, 64)), {"w": w}, exclude_ops="Sub")
    assert session.cpu_nodes == ["Sub"]
    session.check(with_weights(text, w=w), x=floats(64, 64, seed=2))


@pytest.mark.parametrize("external", [False, True])
def test_a_branch_reads_a_given_weight(plugin, tmp_path, external):
    """If `v` is in a file of its own, ORT passes all of the branch's constants as inputs."""
    text = """(float[2, 64] x, bool flag) => (y) {
        y = If(flag) <
            then_branch = t () => (float[2, 64] p) { a = MatMul(x, w) p = MatMul(a, v) },
            else_branch = e () => (float[2, 64] q) { q = Neg(x) }>
    }"""
    v, w = floats(64, 64, seed=1) / 8, floats(64, 64, seed=2) / 8
    path = tmp_path / "model.onnx"
    onnx.save(with_weights(text, v=v, w=floats(64, 64)), path, save_as_external_data=external)
    session = Given(plugin, path, {"w": w})
    assert session.cpu_nodes == ["If"]
    session.check(with_weights(text, v=v, w=w), x=floats(2, 64), flag=np.array(True))


def test_a_given_weight_that_is_also_an_input(plugin):
    text = "(float[2, 64] x, float[64, 64] w) => (y) { y = MatMul(x, w) }"
    w = floats(64, 64, seed=1)
    session = Given(plugin, with_weights(text, w=floats(64, 64)), {"w": w})
    session.check(with_weights(text, w=w), x=floats(2, 64))
    session.check(with_weights(text, w=w), x=floats(2, 64), w=floats(64, 64, seed=2))


def test_a_weight_of_another_shape_is_left_to_the_cpu(plugin, tmp_path):
    w, report = floats(64, 32), tmp_path / "report.json"
    model = with_weights(PRODUCT, w=floats(64, 64))
    session = Given(plugin, model, {"w": w}, report_file=str(report))
    [refusal] = json.loads(report.read_bytes())["refusals"]
    assert "add_initializer" in refusal["reason"]
    session.check(with_weights(PRODUCT, w=w), x=floats(2, 64))


def test_beside_external_initializers(plugin, tmp_path):
    text = "(float[2, 64] x) => (y) { a = MatMul(x, w) y = MatMul(a, v) }"
    v, w = floats(64, 64, seed=1) / 8, floats(64, 64, seed=2) / 8
    path = tmp_path / "model.onnx"
    onnx.save(with_weights(text, v=v * 0, w=w * 0), path, save_as_external_data=True)
    settings, value = onnxruntime.SessionOptions(), onnxruntime.OrtValue.ortvalue_from_numpy(v)
    settings.add_external_initializers(["v"], [value])
    session = Given(plugin, path, {"w": w}, settings)
    session.check(with_weights(text, v=v, w=w), x=floats(2, 64))


def test_reading_given_weights_leaves_no_trace(plugin, tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    settings = onnxruntime.SessionOptions()
    settings.enable_profiling = True
    settings.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
    model, w = with_weights(PRODUCT, w=floats(64, 64)), floats(64, 64, seed=1)
    session = Given(plugin, model, {"w": w}, settings, report_file="report.json")
    session.check(with_weights(PRODUCT, w=w), x=floats(2, 64))
    profile = session.session.end_profiling()
    assert {path.name for path in tmp_path.iterdir()} == {"report.json", profile}
    assert len(json.loads((tmp_path / "report.json").read_bytes())["partitions"]) == 1
    assert capfd.readouterr().err == ""
