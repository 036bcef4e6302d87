"""The full benchmark of `certify`, on tiny networks. ORT's CPU provider stands in for its peer."""

import json
from dataclasses import replace
from unittest.mock import Mock

import numpy as np
import onnx
import onnxruntime
import pytest
from certify.test_report import report

from epforge.base.errors import CheckError, HostError
from epforge.base.progress import Progress
from epforge.bench import bert, built_in_peer
from epforge.bench.contest import Terms
from epforge.bench.kernels import rank_kernels
from epforge.bench.node_display import print_nodes
from epforge.bench.node_groups import Flow
from epforge.bench.profiles import name_for, provider_units
from epforge.build.built_in import BuiltIn
from epforge.build.providers import open_provider
from epforge.certify import timing, workloads
from epforge.certify.markdown import render_markdown
from epforge.certify.order import Order
from epforge.models import full_size, layers
from epforge.models.builder import GraphBuilder
from epforge.runtime.built import read_built_providers
from epforge.sdk import Certification
from epforge.smoke.plugin import open_on_cpu
from epforge.verify.compare import NETWORK_TOLERANCE, network_error

CPU = BuiltIn("CPUExecutionProvider", memory="cpu")
FULL = Certification(full_bench=True, capture_option="capture")


def small_network():
    g = GraphBuilder("small", opset=17)
    x = g.op("Relu", layers.conv(g, layers.image_input(g, 224), (3, 4), 3, stride=16))
    g.output(layers.gemm(g, layers.pooled_features(g, x), 4, 5), ["batch", 5])
    return layers.image_network(g, 224)


@pytest.fixture(scope="module")
def variants(tmp_path_factory):
    folder, found, model = tmp_path_factory.mktemp("variants"), {}, bert.bert(width=24, depth=2)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(full_size, "resnet50", small_network)
        patch.setattr(bert, "bert", lambda: model)
        for each in workloads.variants(folder, None, is_full=True):
            kept = folder / f"kept-{each.workload.name}.onnx"
            kept.hardlink_to(each.workload.model)
            found[each.workload.name] = replace(each, workload=replace(each.workload, model=kept))
    return found


@pytest.fixture
def terms(variants):
    return Terms(variants["bert"].workload, "fp32", 0.01, 60, on_hardware=True)


@pytest.fixture
def xnnpack(build_dir):
    return read_built_providers(build_dir).get("xnnpack") or pytest.skip("xnnpack was not built")


@pytest.mark.parametrize("network", ["resnet50", "bert"])
@pytest.mark.parametrize(("suffix", "batch"), [("", 1), ("_batch32", 32)])
def test_each_network_comes_in_both_types_and_batches(variants, network, suffix, batch):
    full, half = (variants[f"{network}{kind}{suffix}"].workload for kind in ("", "_fp16"))
    onnx.checker.check_model(half.model, full_check=True)
    [expected], [actual] = (open_on_cpu(w.model).run(w.feeds(0)) for w in (full, half))
    assert (expected.dtype, actual.dtype, len(actual)) == (np.float32, np.float16, batch)
    assert len(np.unique(expected.reshape(batch, -1)[:, 0])) == batch
    assert network_error([actual.astype(np.float32)], [expected]) < NETWORK_TOLERANCE["fp16"]


@pytest.mark.native
def test_a_row_has_both_peers_and_the_costliest_kernels(xnnpack, variants, monkeypatch):
    monkeypatch.setattr(timing, "variants", lambda *_, is_full: [variants["bert"]] * is_full)
    provider = open_provider(xnnpack.directory)
    provider = replace(provider, manifest=replace(provider.manifest, stands_in_for=CPU))
    order = Order(provider, xnnpack.library, xnnpack.runtime, [], 60, 0.01)
    [row] = json.loads(json.dumps(timing.run_bench(order, xnnpack, Mock(), FULL, Progress())))

    assert list(timing.bench_failures([row])) == []
    titles = [f"ORT's CPUExecutionProvider, {way}, fp32" for way in ("plain", "captured")]
    assert [title for title, _, _ in timing.comparisons(row)][1:] == titles
    assert all(peer["peer_nodes"] > 0 for peer in row["peers"].values())
    costliest = row["kernels"]["costliest"]
    times = [kernel["seconds"] for kernel in costliest]
    assert (len(times), times) == (10, sorted(times, reverse=True))
    page = render_markdown(report() | {"bench": [row]}).replace("\\", "")
    assert all(text in page for text in [*titles, *(kernel["node"] for kernel in costliest)])
    assert "epforge_node" not in page

    # A report from before these keys existed.
    old = {key: row[key] for key in row.keys() - {"kernels", "precision", "batch"}}
    assert "Costliest" not in render_markdown(report() | {"bench": [old]})


def test_an_absent_peer_is_named_and_fails_nothing(terms):
    peers = built_in_peer.compare_with_built_in(None, BuiltIn("Absent"), FULL, terms)
    row = {"model": "bert", "status": "passed", "pytorch": {}, "peers": peers}
    assert list(timing.bench_failures([row])) == []
    [sentence] = timing.omissions(row)
    assert sentence.startswith("ORT's Absent skipped: this build of ONNX Runtime lacks it")
    assert "contest" not in vars(terms)


@pytest.mark.native
def test_a_refused_capture_is_skipped_and_our_own_fault_fails(xnnpack, terms, tmp_path):
    # This ORT cannot allocate on that device.
    built_in, broken = replace(CPU, memory="cuda"), replace(xnnpack, library=tmp_path / "none.so")
    plain, captured = built_in_peer.compare_with_built_in(broken, built_in, FULL, terms).values()
    assert (plain["status"], captured["status"]) == ("failed", "skipped")
    assert "none.so" in plain["message"]
    assert "while opening the peer" in captured["message"]


def test_both_sides_get_the_same_precision(terms, monkeypatch):
    monkeypatch.setattr(built_in_peer, "_compare", lambda _, setup, __: setup)
    opened = Mock(wraps=onnxruntime.InferenceSession)
    contest, certification = terms.contest, replace(FULL, tf32_option="tf32")
    monkeypatch.setattr(onnxruntime, "InferenceSession", opened)
    for setup in built_in_peer.compare_with_built_in(None, CPU, certification, terms).values():
        session = built_in_peer._open(setup, contest)
        assert setup.options == {"tf32": "1" if setup.precision == "tf32" else "0"}
        assert "Shape" not in session.placement.provider_nodes
    assert [call.kwargs["providers"][0][1] for call in opened.call_args_list] == [
        {"tf32": "0"},
        {"tf32": "0", "capture": "1"},
        {"tf32": "1"},
        {"tf32": "1", "capture": "1"},
    ]
    assert replace(terms, precision="fp16").precisions("tf32") == ["fp16"]


@pytest.mark.parametrize(
    ("loaded", "error", "words"),
    [([], HostError, "did not load"), (["Gpu"], CheckError, "fell back to the CPU")],
)
def test_a_peer_that_falls_to_the_cpu_gets_no_time(terms, monkeypatch, loaded, error, words):
    contest = terms.contest
    on_cpu = open_on_cpu(contest.model).ort
    on_cpu.get_providers = lambda: [*loaded, CPU.name]
    monkeypatch.setattr(onnxruntime, "InferenceSession", Mock(return_value=on_cpu))
    with pytest.raises(error, match=words):
        built_in_peer._open(built_in_peer._Setup(BuiltIn("Gpu"), "fp32", {}, ""), contest)


def test_a_side_is_checked_once_it_is_warm(terms):
    right = [expected for _, expected in terms.contest.samples]
    stale_replay = Mock(side_effect=[*right[:3], right[2]])
    with pytest.raises(CheckError, match="the peer's result in fp32 is off"):
        terms.contest.check("peer", stale_replay, "fp32")
    assert stale_replay.call_count == 4


def kernel(place, kind, nanoseconds, **more):
    arguments = {"kernel": kind, "nanoseconds": str(nanoseconds), **more}
    return {"cat": "Kernel", "name": name_for(place), "dur": 1, "ts": 0, "args": arguments}


def test_a_kernel_counts_with_its_fastest_run_and_shows_its_candidate():
    tuned = {"candidate": "cudnn-fused", "fused_up_to": name_for(1)}
    repeats = [
        [kernel(0, "Transpose", 1000), kernel(0, "Conv", n, **tuned), kernel(0, "Transpose", 2000)]
        for n in (9000, 7000)
    ]
    ranked = rank_kernels(repeats, [{"name": "conv"}, {"name": "relu"}])
    assert [(each["kernel"], each["count"]) for each in ranked["kinds"]] == [
        ("Conv", 1),
        ("Transpose", 2),
    ]
    row = {"title": "A", "status": "failed", "kernels": ranked}
    page = render_markdown(report() | {"bench": [row]})
    assert "| conv to relu | Conv | cudnn-fused | 0.007 | 70.0% |" in page
    assert "| conv | Transpose | - | 0.002 | 20.0% |" in page
    assert rank_kernels([[]], [])["status"] == "skipped"


@pytest.mark.parametrize("is_tuned", [False, True])
def test_the_table_by_node_shows_candidates_if_there_are_any(capsys, is_tuned):
    flow = Flow([onnx.helper.make_node("MatMul", ["a", "b"], ["c"])])
    [unit, _] = provider_units([[kernel(0, "MatMul", 5, candidate="tiles-64")]], flow, "Ep", {0: 1})
    group = {"nodes": [{"name": "product", "op_type": "MatMul", "on_provider": True}]}
    group |= {
        "provider_seconds": 1,
        "cpu_seconds": 1,
        "cpu_kernels": [],
        "calls": None,
        "bytes": None,
    }
    group |= {"candidates": unit.candidates} if is_tuned else {}
    row = {"provider": "ep", "title": "A", "threads": 1, "ran_on": "hardware"}
    print_nodes(row | {"per_node": {"groups": [group], "has_kernels": True}})
    printed = capsys.readouterr().out
    assert ("Algorithm" in printed, "tiles-64" in printed) == (is_tuned, is_tuned)
