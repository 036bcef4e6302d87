"""A wheel's `InferenceSession`."""

import json

import onnx
import pytest
from orchestrator.support import ROOT
from support.models import parse

pytestmark = [pytest.mark.native, pytest.mark.emulated]

START = """
from pathlib import Path
import onnxruntime as ort
from checks import *
from epforge_cann import InferenceSession
"""


def test_it_takes_orts_arguments_and_changes_nothing_in_ort(machine):
    code = """
import os, sys, onnxruntime as ort
def state():
    parts = [ort, ort.InferenceSession, ort.OrtValue, ort.OrtDevice]
    return [dict(vars(each)) for each in parts], dict(os.environ), list(sys.meta_path)
before = state()
from checks import *
from epforge_cann import *
from pathlib import Path

for model in ("whole.onnx", Path("whole.onnx"), Path("whole.onnx").read_bytes()):
    session = InferenceSession(model)
    assert isinstance(session, ort.InferenceSession) and runs_on_npu(session)
    assert session.get_providers() == [OURS, CPU]
for arguments in (
    {"providers": [OURS]},
    {"providers": ["CUDAExecutionProvider", (CANN, {"device_id": 1}), CPU]},
    {"providers": (CANN, CPU), "provider_options": [{"device_id": "1"}, {}]},
    {"provider_options": [{"device_id": 1}], "disabled_optimizers": ["ConstantFolding"]},
    {"provider_options": {"device_id": 1}, "enable_fallback": 1},
    {"device_id": 1},
):
    session = InferenceSession("whole.onnx", recording(), **arguments)
    assert recorded(session) == {OURS} and runs_on_npu(session), arguments
    [memory] = session.get_input_memory_infos()
    shown = session.get_provider_options()[session.get_providers()[0]]
    assert memory.device_id == int(shown["device_id"]) == (arguments != {"providers": [OURS]})

assert state() == before
assert not runs_on_npu(ort.InferenceSession("whole.onnx"))
"""
    done = machine.run(code, EPFORGE_CANN_EMULATOR_DEVICES=2)
    assert (done.stdout, "epforge" in done.stderr.lower()) == ("", False)


def test_options_are_python_values_and_the_placement_is_kept(machine):
    code = """
session = InferenceSession(
    "mixed.onnx",
    recording(),
    exclude_ops=["Relu", "Tanh"],
    report_file=Path("报告.json"),
    npu_mem_limit=2e9,
    enable_cann_graph=False,
    precision_mode=None,
    max_opqueue_num=10000,
)
assert recorded(session) == {OURS, CPU} and runs_on_npu(session)
assert sorted((each.name, each.code) for each in session.placement.refusals) == [
    ("a_node", "excluded"), ("z_node", "operator")
]
print(session.placement)
"""
    assert machine.run(START + code).stdout == (
        "1 of 3 nodes on an emulated Ascend910B3, in 1 partition. "
        "Left to the CPU: 1 Relu, 1 NonZero. Options without effect: max_opqueue_num.\n"
    )
    report = json.loads((machine.folder / "报告.json").read_bytes())
    assert report["partitions"] == [{"nodes": [{"name": "y_node", "op_type": "Add"}]}]


def test_it_raises_where_ort_would_use_the_cpu(machine):
    code = """
import os
folder = os.environ["EPFORGE_CANN_LIBRARY_DIR"]
os.environ["EPFORGE_CANN_LIBRARY_DIR"] = "/absent"
with raises("offers no device", "/absent"):
    InferenceSession("whole.onnx")
os.environ["EPFORGE_CANN_LIBRARY_DIR"] = folder

for arguments, words in [
    ({"precison_mode": "force_fp16"}, "'precison_mode' is unknown"),
    ({"precision_mode": "fast", "enable_fallback": 1}, "must be one of"),
    ({"npu_mem_limit": 1.5}, "whole number"),
    ({"device_id": 3}, "no device '3'. Its devices are: 0"),
    ({"report_file": "absent/report.json"}, "absent/report.json"),
    ({"report_file": ""}, "report_file is empty"),
    ({"report_file": "."}, "report_file names '.', which cannot be written"),
    ({"exclude_ops": {"Relu", "Add"}}, "exclude_ops"),
    ({"providers": [CPU]}, f"must have {OURS} before"),
    ({"providers": [CPU, OURS]}, f"must have {OURS} before"),
    ({"providers": [[OURS, {}]]}, "strings or (string, dict) tuples"),
]:
    with raises(words):
        InferenceSession("whole.onnx", **arguments)
with raises("No node of the model runs", "the operator NonZero is not implemented"):
    InferenceSession("refused.onnx")
with raises("No node of the model runs", "constants"):
    InferenceSession("folded.onnx")
with raises("absent.onnx"):
    InferenceSession("absent.onnx")

strict = ort.SessionOptions()
strict.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
assert runs_on_npu(InferenceSession("whole.onnx", strict))
with raises("fallback to CPU"):
    InferenceSession("mixed.onnx", strict, report_file="why.json")
assert "NonZero" in Path("why.json").read_text()

import epforge_cann
strict.add_provider_for_devices(epforge_cann.register(), {})
with raises("has providers already"):
    InferenceSession("whole.onnx", strict)
"""
    scratch = machine.folder / "scratch"
    scratch.mkdir()
    assert machine.run(START + code, TMPDIR=scratch).stdout == ""
    assert list(scratch.glob("epforge*")) == []


def test_set_providers_stays_on_the_provider(machine):
    code = """
session = InferenceSession("whole.onnx", recording(), exclude_ops="Relu")
session.set_providers([OURS], [{"device_id": 1}])
for wrong in ([CPU], [(OURS, {"novelty": 1})], [(OURS, {"exclude_ops": "Relu,Add"})]):
    with raises():
        session.set_providers(wrong)
    assert recorded(session) == {OURS, CPU} and runs_on_npu(session)
    assert session.get_provider_options()[OURS] == {"device_id": "1", "exclude_ops": "Relu"}
    assert session.placement.nodes == 1
"""
    machine.run(START + code, EPFORGE_CANN_EMULATOR_DEVICES=2)


def test_session_options_are_used_and_left_as_they_were(machine):
    code = """
settings = recording()
settings.add_free_dimension_override_by_name("n", 3)
settings.intra_op_num_threads = 1
settings.enable_profiling = True
settings.profile_file_prefix = "profile"

first = InferenceSession("whole.onnx", settings, exclude_ops="Relu")
assert first.get_inputs()[0].shape == [3] and runs_on_npu(first)
assert [Path(first.end_profiling())] == list(Path().glob("profile*"))
settings.enable_profiling = False
for again in (settings, first.get_session_options()):
    assert not again.has_providers() and again.intra_op_num_threads == 1
    with raises("does not have"):
        again.get_session_config_entry(f"ep.{OURS.lower()}.exclude_ops")
    assert recorded(InferenceSession("whole.onnx", again)) == {OURS}
    assert recorded(ort.InferenceSession("whole.onnx", again)) == {CPU}
"""
    machine.run(START + code)


@pytest.mark.release
def test_the_custom_operators_of_session_options_are_kept_or_missed_by_name(machine, ort_path):
    user = machine.workspace
    flags = ["--provider-path", ROOT / "examples", "--providers", "foo", "--build-dir", user.tree]
    user.epforge("build", *flags, "--ort-include", user.headers, "--no-smoke").ok()
    text = "(float[n] x) => (float[n] y) { a = Relu(x) y = epforge.examples.Foo(a, x) }"
    onnx.save(parse(text, domains=["epforge.examples"]), machine.folder / "custom.onnx")
    code = f"""
settings = recording()
settings.register_custom_ops_library({str(user.tree / "lib/libepforge_foo.so")!r})
session = InferenceSession("custom.onnx", settings)
assert recorded(session) == {{OURS, CPU}} and runs_on_npu(session)
"""
    machine.write("app.py", START + code)
    done = machine.python("app.py")
    if ort_path:
        assert "cannot pass on the custom operators" in done.stderr
    else:
        done.ok()
