"""The benchmark step of certify.py, with a small network in ResNet-50's place."""

import json

import pytest
from cuda.support import LIBRARY_PATH

from epforge.cli import certify
from epforge.models import full_size, layers
from epforge.models.builder import GraphBuilder


def small_network():
    g = GraphBuilder("small", opset=17)
    x = g.op("Relu", layers.conv(g, layers.image_input(g, 224), (3, 4), 3, stride=16))
    g.output(layers.gemm(g, layers.pooled_features(g, x), 4, 5), ["batch", 5])
    return layers.image_network(g, 224)


@pytest.mark.emulated
def test_the_double_is_measured_but_gets_no_speed_up(built, double, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(full_size, "resnet50", small_network)
    monkeypatch.setenv(LIBRARY_PATH, str(double.folder))
    monkeypatch.setenv("EPFORGE_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(certify.faulthandler, "enable", lambda: None)
    flags = ["--groups", "invalid", "--seconds", "0.01", "--out", str(tmp_path / "out.json")]
    assert certify.main([str(built.directory), str(built.library), *flags]) == 0

    printed = capsys.readouterr().out
    assert "--minilm was not given" in printed
    assert "speed-up" not in printed
    [row] = json.loads((tmp_path / "out.json").read_bytes())["bench"]
    assert (row["status"], row["ran_on"], row["speedup"]) == ("passed", "emulated", None)
    assert row["accuracy"]["error"] <= row["accuracy"]["allowed"]
    assert row["pytorch"]["status"] == "skipped"
    assert (row["peers"], row["kernels"]) == ({}, None)
