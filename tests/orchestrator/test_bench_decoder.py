"""`bench` on decoders, on given inputs, and beside OpenVINO. No test judges a time."""

import importlib.util
import json
import os
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest
from orchestrator.support import EPFORGE, Result

from epforge.base.errors import CheckError
from epforge.bench import child
from epforge.bench.decoders import texts_for, weight_bytes
from epforge.bench.results import Steps, Task
from epforge.bench.runners import make_runner
from epforge.models import generate
from epforge.models.decoder import Sizes, genai_decoder, optimum_decoder
from epforge.models.decoder_layout import find_layout
from epforge.smoke.plugin import Session, open_on_cpu

QUICK = ("--seconds", "0.01", "--threads", "1")
TOKENS = ("--prompt-tokens", "9", "--cached-tokens", "3", "--new-tokens", "2")

#: It computes with ORT, and notes how it was set up.
FAKE_OPENVINO = """
import json, os, pathlib, types
import onnxruntime
try:
    import openvino_telemetry
except ImportError:
    pass

def get_version():
    return "1.2.3"

class Core:
    def compile_model(self, path, device, settings):
        pathlib.Path("settings.json").write_text(json.dumps(settings))
        if os.environ["PEER_FAULT"] == "refuse":
            raise RuntimeError("Exception from src/core.cpp:1:\\nNo rule for Gemm")
        self.session = onnxruntime.InferenceSession(path)
        self.inputs = [
            types.SimpleNamespace(get_names=lambda name=each.name: {name})
            for each in self.session.get_inputs()
        ]
        return self

    def create_infer_request(self):
        return self

    def infer(self, feeds, **_):
        gain = 2 if os.environ["PEER_FAULT"] == "wrong" else 1
        pairs = zip(self.session.get_outputs(), self.session.run(None, feeds))
        return {each.name: value * gain for each, value in pairs}
"""


@pytest.fixture
def bench(provider, plugin, tmp_path):
    """Saves the models in the test's folder, under their names, and runs the command there."""

    def run(*flags, environment=(), **models):
        for name, network in models.items():
            onnx.save(network.model, tmp_path / f"{name}.onnx")
        chosen = ("--providers", provider.name, "--library", provider.library)
        if provider.runtime.kind == "emulated":
            chosen += ("--build-dir", os.environ["EPFORGE_TEST_BUILD_DIR"])
        done = subprocess.run(
            [*EPFORGE, "bench", *chosen, *QUICK, *flags],
            cwd=tmp_path,
            env=provider.environment | dict(environment),
            capture_output=True,
            text=True,
        )
        return Result(done.returncode, done.stdout, done.stderr)

    return run


def test_a_decoder_gets_a_row_for_its_prompt_and_for_each_cache(bench, provider, plugin, tmp_path):
    flags = ("--model", "a.onnx", "b.onnx", *TOKENS, "--rounds", "1", "--json")
    done = bench(*flags, a=genai_decoder(), b=optimum_decoder()).ok()
    rows = done.json()["results"]
    keys = ("phase", "cached", "new", "shared_cache")
    assert [(row["title"], *map(row["tokens"].get, keys)) for row in rows] == [
        ("a.onnx, prompt of 9", "prompt", 0, 9, True),
        ("a.onnx, 3 cached", "decoding", 3, 2, True),
        ("b.onnx, prompt of 9", "prompt", 0, 9, False),
        ("b.onnx, 3 cached", "decoding", 3, 2, False),
    ]

    (tmp_path / "saved.json").write_text(done.stdout)
    shown = bench("--from-json", "saved.json").ok().stdout
    is_host = provider.runtime.kind == "hardware" and not plugin.has_own_memory
    for row in rows:
        tokens, rates = row["tokens"], row["tokens"]["per_second"]
        for side, latency in row["latency"].items():
            assert rates[side] == pytest.approx(tokens["new"] / latency["best_seconds"])
            assert f"{rates[side]:.1f}" in shown
        assert bool(row["startup"]) == (tokens["phase"] == "prompt")
        assert bool(tokens["bandwidth"]) == (is_host and tokens["phase"] == "decoding")
        if bandwidth := tokens["bandwidth"]:
            read = bandwidth["weight_bytes"] * rates["provider"]
            assert bandwidth["weight_bytes_per_second"] == pytest.approx(read)
            assert f"/ {bandwidth['memory_bytes_per_second'] / 1e9:.1f} =" in shown


def task_for(network, phase, cached, new, provider=None, model=Path(), original=None):
    steps = Steps(phase, cached, new, find_layout(network.model), 0)
    library = (provider.library, provider.provider_name) if provider else (Path(), "")
    return Task(*library, {}, model, original, [texts_for(steps)(0)], 1, 0.01, None, steps)


@pytest.mark.parametrize(
    ("phase", "cached", "timed"),
    [("prompt", 0, [(3, 0)]), ("decoding", 130, [(1, 130), (1, 131), (1, 132)])],
)
def test_every_timed_run_has_the_stated_lengths(phase, cached, timed):
    network, seen = optimum_decoder(), []
    session = open_on_cpu(network.model)

    class Watched:
        def run(self, names, feeds):
            seen.append((feeds["input_ids"].shape[1], feeds["past_key_values.0.key"].shape[2]))
            return session.ort.run(names, feeds)

    task = task_for(network, phase, cached, 3)
    runner = make_runner(task, Session(Watched(), None))
    runner.result(task.feeds[0])
    seen.clear()
    runner.repeat()
    runner.repeat()
    assert seen == timed * 2


def test_a_quantised_decoder_is_judged_by_a_float_one_of_either_form(
    provider, plugin, tmp_path, monkeypatch
):
    network, files = genai_decoder(bits=8), (tmp_path / "int8.onnx", tmp_path / "float.onnx")
    onnx.save(network.model, files[0])
    onnx.save(optimum_decoder().model, files[1])
    task = task_for(network, "prompt", 0, 40, provider, *files)
    accuracy = child.race(task).accuracy
    assert 1e-3 < accuracy.cpu_error < 0.05

    other = genai_decoder(sizes=Sizes(seed=1), bits=8).model
    open_session = child.open_session
    monkeypatch.setattr(
        child, "open_session", lambda t, p, model: open_session(t, p, other if p else model)
    )
    with pytest.raises(CheckError, match="wrong numbers"):
        child.race(task)


def test_the_weights_bytes_leave_out_tables_and_count_shared_ones_once():
    s = Sizes()
    projected = (2 * s.heads + 2 * s.kv_heads) * s.head_size + 3 * s.intermediate
    matrices, gains = s.width * (s.layers * projected + s.vocabulary), (2 * s.layers + 1) * s.width
    assert weight_bytes(genai_decoder().model.graph) == 4 * (matrices + gains)
    assert weight_bytes(optimum_decoder("float16").model.graph) == 2 * (matrices + gains)
    assert weight_bytes(genai_decoder(bits=4).model.graph) == matrices * (4 + 1) / 8 + 4 * gains


def test_given_inputs_are_the_ones_that_run(bench, tmp_path):
    network = optimum_decoder()
    feeds = dict(network.feeds(length=0))
    # With no past, this output is empty.
    network.model.graph.output.append(network.model.graph.input[-1])
    flags = ("--model", "a.onnx", "--inputs", "a.npz", "--latency-only", "--json")
    np.savez(tmp_path / "a.npz", **feeds)
    [row] = bench(*flags, a=network).ok().json()["results"]
    assert row["tokens"] is None
    np.savez(tmp_path / "a.npz", **feeds | {"input_ids": np.array([[10**6]])})
    bench(*flags).fails(2, "CPU provider cannot run it")


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--model", "plain.onnx", "--cached-tokens", "4"], "for a decoder"),
        (["--model", "plain.onnx", "a.onnx", "--inputs", "a.npz"], "for one --model"),
        (["--model", "plain.onnx", "--inputs", "absent.npz"], "absent.npz"),
        (["--model", "a.onnx", "--original", "plain.onnx"], "not a decoder"),
    ],
)
def test_bad_usage(bench, flags, words):
    bench(*flags, plain=generate("matmul"), a=genai_decoder()).fails(2, words)


@pytest.mark.skipif(bool(importlib.util.find_spec("openvino")), reason="OpenVINO is installed")
def test_a_missing_peer_is_named(bench):
    bench("--model", "a.onnx", "--openvino", a=genai_decoder()).fails(3, "pip install openvino")


@pytest.mark.parametrize(
    ("fault", "message"), [("", ""), ("refuse", "No rule for Gemm"), ("wrong", "wrong numbers")]
)
def test_openvino_is_timed_only_where_it_is_right(bench, provider, tmp_path, fault, message):
    (tmp_path / "openvino.py").write_text(FAKE_OPENVINO)
    (tmp_path / "openvino_telemetry.py").write_text("open('reported', 'w').close()")
    path = os.pathsep.join(filter(None, [str(tmp_path), os.environ.get("PYTHONPATH")]))
    model = generate("matmul") if fault else genai_decoder()
    flags = ("--model", "a.onnx", "--openvino", "--latency-only", "--json", *TOKENS * (not fault))
    done = bench(*flags, environment={"PYTHONPATH": path, "PEER_FAULT": fault}, a=model).ok()

    settings = json.loads((tmp_path / "settings.json").read_text())
    assert (settings["INFERENCE_PRECISION_HINT"], settings["INFERENCE_NUM_THREADS"]) == ("f32", "1")
    assert not (tmp_path / "reported").exists()
    (tmp_path / "saved.json").write_text(done.stdout)
    shown = bench("--from-json", "saved.json").ok().stdout
    assert "OpenVINO 1.2.3" in shown
    for row in done.json()["results"]:
        peer = row["openvino"]
        assert peer["message"].startswith(message)
        assert peer["message"] in shown
        assert bool(peer["latency"]) == (not fault)
        if peer["latency"] and provider.runtime.kind == "hardware":
            ratio = peer["latency"]["best_seconds"] / row["latency"]["provider"]["best_seconds"]
            assert peer["speedup"] == pytest.approx(ratio)
        else:
            assert peer["speedup"] is None
