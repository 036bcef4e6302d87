"""Weights in a file of their own, which ORT maps into memory while a session is created."""

import os
import re
from pathlib import Path

import onnx
import pytest
from sessions.support import WEIGHT_BYTES, matrix, with_weights
from support.checks import Checked
from support.models import floats

from epforge.smoke.plugin import open_on_cpu
from epforge.verify.compare import NETWORK_TOLERANCE, network_error

pytestmark = pytest.mark.native


def status(key):
    return 1024 * int(re.search(rf"{key}:\s*(\d+)", Path("/proc/self/status").read_text())[1])


def saved(model, folder):
    onnx.save(model, folder / "model.onnx", save_as_external_data=True, location="weights")
    return folder / "model.onnx"


@pytest.mark.skipif(bool(os.environ.get("EPFORGE_TEST_SANITIZE")), reason="it holds memory back")
def test_the_file_and_the_sessions_copy_are_not_resident_together(plugin, tmp_path):
    layers = 24
    body = " ".join(f"x{i + 1} = MatMul(x{i}, w{i})" for i in range(layers))
    weights = {f"w{i}": matrix() + i for i in range(layers)}
    model = with_weights(f"(float[1, 1024] x0) => (x{layers}) {{ {body} }}", **weights)
    path = saved(model, tmp_path)
    Path("/proc/self/clear_refs").write_text("5")  # Forgets the peak so far.
    session = plugin.open(path)
    assert status("VmHWM") - status("VmRSS") < layers * WEIGHT_BYTES / 2
    del session


def test_a_node_on_the_cpu_still_reads_a_weight_that_was_packed(plugin, tmp_path):
    text = """(float[1024, 1024] x) => (a, b) {
        s = Slice(x, zero, one) a = MatMul(s, w) b = Add(x, w)
    }"""
    model = with_weights(text, w=matrix(), zero=[0], one=[1])
    options, feeds = {"exclude_ops": "Add"}, {"x": floats(1024, 1024)}
    Checked(plugin, model, options=options, allow_cpu=True).run(**feeds)
    expected = open_on_cpu(model).run(feeds)
    session = plugin.open(saved(model, tmp_path), options=options, allow_cpu=True)
    assert "MatMul" in session.placement.provider_nodes
    assert network_error(session.run(feeds), expected) <= NETWORK_TOLERANCE[plugin.precision]
