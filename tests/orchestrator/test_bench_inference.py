"""`bench` proves what it times, and reports what it measured. No test judges a time."""

import json
import xml.etree.ElementTree as ElementTree

import numpy as np
import onnx
import pytest

from epforge.bench.child import take_turns
from epforge.bench.inputs import feeds_for
from epforge.models import generate
from epforge.models.user.subject import Hints
from epforge.smoke.plugin import open_on_cpu
from epforge.verify.compare import relative_error

MODEL = "providers/tiny/model.onnx"
QUICK = ("--seconds", "0.05", "--threads", "1", "--latency-only")


def bench(workspace, *flags, runtime="hardware", **variables):
    return workspace.epforge(
        "bench", *workspace.build_flags(), "--tiny-runtime", runtime, *flags, **variables
    )


def test_the_report_and_its_chart(built):
    model = built.folder / "<odd> & name.onnx"
    model.write_bytes((built.folder / MODEL).read_bytes())
    flags = ("--model", model, "--seconds", "0.05", "--rounds", "1", "--threads", "2,1", "--json")
    done = bench(built, *flags).ok()
    rows = done.json()["results"]

    assert [row["threads"] for row in rows] == [1, 2]
    for row in rows:
        ours, cpu = row["latency"]["provider"], row["latency"]["cpu"]
        assert row["speedup"] == pytest.approx(cpu["best_seconds"] / ours["best_seconds"])
        assert (row["provider_nodes"] > 0, row["cpu_nodes"]) == (True, 0)
        assert row["accuracy"]["error"] <= row["accuracy"]["allowed"]
        for startup in row["startup"].values():
            assert 0 < startup["creation_seconds"] < startup["first_result_seconds"]
            # The process itself holds more than this, and the model far less.
            assert 0 < startup["peak_bytes"] < 40e6

    (built.folder / "saved.json").write_text(done.stdout, encoding="utf-8-sig")
    shown = built.epforge("bench", "--from-json", "saved.json", "--chart", "chart.svg").ok()
    words = {each.text for each in ElementTree.parse(built.folder / "chart.svg").iter()}
    for word in (model.name, *(f"{row['speedup']:.2f}" for row in rows)):
        assert word in words
        assert word in shown.stdout


@pytest.mark.parametrize(
    ("fault", "words"), [("wrong", "wrong numbers"), ("crash", "crashed"), ("refuse", "no node")]
)
def test_a_failure_gets_no_time(built, fault, words):
    done = bench(built, "--model", MODEL, *QUICK, "--tiny-fault", fault, "--json")
    [row] = done.json()["results"]
    assert (done.status, row["status"]) == (1, "failed")
    assert words in row["message"]
    assert not {"speedup", "latency"} & set(row)


def test_rtol_sets_the_allowed_error(built):
    flags = ("--model", MODEL, *QUICK, "--tiny-fault", "wrong", "--option", "coarse=1")
    assert "give --rtol" in bench(built, *flags).stdout
    assert "Provider options: coarse=1" in bench(built, *flags, "--rtol", "100").ok().stdout


def test_a_quantised_model_must_be_as_close_to_its_original_as_on_the_cpu(built):
    original = onnx.load(built.folder / MODEL)
    bias = original.graph.initializer[-1]
    bias.raw_data = (onnx.numpy_helper.to_array(bias) - np.float32(0.05)).tobytes()
    onnx.save(original, built.folder / "original.onnx")
    flags = ("--model", MODEL, "--original", "original.onnx", *QUICK)

    accuracy = bench(built, *flags, "--json").ok().json()["results"][0]["accuracy"]
    assert accuracy["error"] == pytest.approx(accuracy["cpu_error"], rel=1e-3)
    assert accuracy["error"] > 0.01
    worse = bench(built, *flags, "--tiny-fault", "wrong")
    assert worse.status == 1
    assert "off the float model's" in worse.stdout


def test_an_emulated_library_from_elsewhere_gets_no_speed_up(built, tmp_path):
    copy = tmp_path / "copy.so"
    copy.write_bytes(built.library.read_bytes())
    flags = ("--model", MODEL, *QUICK, "--library", copy, "--chart", "none.svg")
    done = bench(built, *flags, runtime="emulated", CXX="no-compiler")
    done.fails(2, "no speed-up")
    assert "EMULATED" in done.stdout
    assert done.stdout.rstrip().endswith("emulated")


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--model", "resnet5"], "Did you mean resnet50?"),
        (["--model", "providers/tiny/tiny.h"], "not an ONNX model"),
        (["--model", MODEL, "--dim", "bach=2"], "Did you mean batch?"),
        (["--model", MODEL, "--shape", "nothing=2"], "no such input"),
        (["--model", "resnet18", "--shape", "x=2"], "a --model that is a file"),
        (["--model", MODEL, "--original", "absent.onnx"], "absent.onnx"),
        (["--model", MODEL, "--library", "absent.so"], "absent.so"),
        (["--model", MODEL, "--sanitize", "address"], "would mean nothing"),
        (["--threads", "1,0"], "'0'"),
        (["--option", "winograd"], "KEY=VALUE"),
        (["--seconds", "nan"], "above 0"),
        (["--chart", "absent/chart.svg"], "not a folder"),
        (["--from-json", "partial.json"], "not a report"),
    ],
)
def test_bad_usage(shared_workspace, flags, words):
    (shared_workspace.folder / "partial.json").write_text(json.dumps({"schema": 1}))
    bench(shared_workspace, *flags).fails(2, words)


def test_a_named_model_that_cannot_be_had_is_an_error(shared_workspace, tmp_path):
    done = bench(shared_workspace, "--model", "minilm", HF_HUB_OFFLINE=1, HF_HUB_CACHE=tmp_path)
    done.fails(3, "Cannot download", "--model")


def test_the_sides_take_turns():
    order = []
    first, second = take_turns([lambda: order.append("a"), lambda: order.append("b")], 1e-9)
    assert "".join(order) == "aabbbbaaaabbbbaa"
    assert first.runs == second.runs == 8


def test_the_quantised_error_is_that_of_the_worst_output():
    truth = [[np.float32([3, 4]), np.float32([1000])]] * 2
    runs = [[np.float32([3, 5]), np.float32([1001])]] * 2
    assert relative_error(runs, truth) == pytest.approx(0.2)
    assert np.isnan(relative_error([[np.float32([3, 4]), np.float32([np.nan])]] * 2, truth))


def test_both_ends_of_a_range_are_measured_and_their_shapes_shown(built):
    done = bench(built, "--model", MODEL, *QUICK, "--dim", "batch=2..3", "--seed", "5", "--json")
    rows = done.ok().json()["results"]
    assert [row["inputs"][0]["shape"][0] for row in rows] == [2, 3]
    (built.folder / "ends.json").write_text(done.stdout)
    shown = built.epforge("bench", "--from-json", "ends.json").ok().stdout
    assert f"Inputs of model.onnx, largest: {rows[1]['inputs'][0]['name']}=3x" in shown


def test_a_file_gets_inputs_that_suit_it():
    model = generate("bert").model
    assert feeds_for(model, Hints())(0)["input_ids"].shape == (1, 128)
    feeds = feeds_for(model, Hints(dims={"length": 7}))
    outputs = [open_on_cpu(model).run(feeds(seed))[0] for seed in (0, 1)]
    assert outputs[0].shape[:2] == (1, 7)
    assert not np.allclose(*outputs)
