"""docs/cann.md says what the provider does."""

import json
import re

import numpy as np
import onnx
import pytest
from support.checks import open_with_report
from support.models import dense_layer, parse

from epforge.smoke.plugin import open_on_cpu

pytestmark = pytest.mark.native


@pytest.fixture
def manual(pytestconfig):
    return (pytestconfig.rootpath / "docs/cann.md").read_text(encoding="utf-8")


def blocks(manual, language):
    return re.findall(rf"^```{language}\n(.*?)^```", manual, re.DOTALL | re.MULTILINE)


@pytest.mark.emulated
def test_the_examples_run_as_printed(host, emulator, manual, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    onnx.save(dense_layer(), "model.onnx")
    library = tmp_path / "build/linux-aarch64-release/lib/libepforge_cann.so"
    library.parent.mkdir(parents=True)
    library.symlink_to(host.built.library)

    names = {}
    exec("\n".join(blocks(manual, "python")), names)
    [expected] = open_on_cpu(dense_layer()).run({"x": names["x"]})
    for output in ("y", "result"):
        np.testing.assert_allclose(names[output], expected, atol=1e-5)
    assert emulator.counters()["launches"] > 0


def test_the_sample_report_is_real(cann, manual, tmp_path):
    model = parse("(float[2] x) => (y) { a = Relu(x) y = NonZero(a) }")
    for node in model.graph.node:
        node.name = node.op_type.lower()
    [sample] = blocks(manual, "json")
    assert open_with_report(cann, model, tmp_path)[1] == json.loads(sample)
