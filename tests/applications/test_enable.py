"""`enable()`, in the ways that applications import and call ONNX Runtime."""

from dataclasses import replace

import pytest

from epforge.build.built_in import BuiltIn
from epforge.build.providers import discover

pytestmark = [pytest.mark.native, pytest.mark.emulated]

WHOLE = "epforge_cann: whole.onnx: 2 of 2 nodes on an emulated Ascend910B3, in 1 partition."

IMPORTS = """
import onnxruntime
from onnxruntime import InferenceSession, get_device, get_available_providers as listed
from checks import *

class Mine(InferenceSession):
    def __init__(self, path, **keywords):
        super().__init__(path, recording(), **keywords)
"""


def lines(done):
    return [line for line in done.stderr.splitlines() if line.startswith("epforge_")]


@pytest.mark.parametrize("order", ["{imports}\n{enable}", "{enable}\n{imports}"])
def test_the_order_of_imports_does_not_matter(machine, order):
    enable = """
import importlib.util, epforge_cann
epforge_cann.enable(quiet=True)
assert importlib.util.find_spec("onnxruntime")
epforge_cann.enable()
"""
    code = """
assert listed() == onnxruntime.get_available_providers()
assert (listed()[:2], listed()[-1], get_device()) == ([CANN, OURS], CPU, "CPU-CANN")
assert InferenceSession is onnxruntime.InferenceSession
for providers in ([CANN], listed()):
    session = Mine("whole.onnx", providers=providers)
    assert isinstance(session, onnxruntime.InferenceSession)
    assert recorded(session) == {OURS} and runs_on_npu(session)
    assert (session.get_providers()[0], session.get_providers()[-1]) == (CANN, CPU)
assert len(listed()) == len(set(listed()))
assert runs_on_npu(epforge_cann.InferenceSession("whole.onnx"))
"""
    done = machine.run(order.format(imports=IMPORTS, enable=enable) + code)
    assert lines(done) == [WHOLE] * 2
    assert "Warning" not in done.stderr


def test_each_session_says_what_became_of_it(machine):
    code = """
import epforge_cann
epforge_cann.enable()
settings = recording()
def opened(model="whole.onnx", **keywords):
    return InferenceSession(model, settings, **keywords)

session = opened(providers=["CUDAExecutionProvider", (CANN, {"device_id": 1}), CPU])
assert session.get_provider_options()[CANN] == {"device_id": "1"}
assert session.get_input_memory_infos()[0].device_id == 1 and runs_on_npu(session)
session.set_providers([CPU])
assert session.get_providers() == [CPU] and not runs_on_npu(session)
session.set_providers([CANN, CPU], [{"exclude_ops": "Relu"}, {}])
assert recorded(session) == {OURS, CPU} and runs_on_npu(session)

assert recorded(opened()) == recorded(opened(providers=[CPU, CANN])) == {CPU}
assert recorded(opened(open("refused.onnx", "rb").read(), providers=[CANN])) == {CPU}
with raises("'novelty' is unknown"):
    opened(providers=[(CANN, {"novelty": 1}), CPU])
assert not settings.has_providers()
settings.add_provider(CANN, {"device_id": "1"})
assert recorded(opened()) == {OURS} and opened().get_providers()[0] == CANN
"""
    done = machine.run(IMPORTS + code, EPFORGE_CANN_EMULATOR_DEVICES=2)
    left = (
        "epforge_cann: whole.onnx: left on the CPU, because it did not ask for "
        "CANNExecutionProvider first. --take-cpu-sessions offloads it."
    )
    size = (machine.folder / "refused.onnx").stat().st_size
    said = lines(done)
    assert said.pop(6).startswith("epforge_cann: whole.onnx: failed: ")
    assert said == [
        WHOLE,
        left,
        WHOLE.replace("2 of", "1 of") + " Left to the CPU: 1 Relu.",
        left,
        left,
        f"epforge_cann: a model of {size} bytes: 0 of 1 node on an emulated Ascend910B3. "
        "It refused 1 NonZero, because the operator NonZero is not implemented.",
        WHOLE,
        WHOLE,
    ]
    assert done.stdout == ""


def test_what_add_provider_asked_for_goes_wherever_the_session_options_go(machine):
    code = """
import onnx, epforge_cann
epforge_cann.enable()
settings = recording()
settings.add_provider(CANN, {"exclude_ops": "Relu"})
for kind in (InferenceSession, epforge_cann.InferenceSession):
    again = settings
    for _ in range(3):
        session = kind("whole.onnx", again)
        assert recorded(session) == {OURS, CPU} and runs_on_npu(session)
        again = session.get_session_options()
assert recorded(epforge_cann.InferenceSession("whole.onnx", settings, exclude_ops="Abs")) == {OURS}

ort.ModelCompiler(settings, "whole.onnx").compile_to_file("compiled.onnx")
assert [node.op_type for node in onnx.load("compiled.onnx").graph.node] == ["Relu", "EPContext"]
assert runs_on_npu(InferenceSession("compiled.onnx", settings)) and not settings.has_providers()
settings.add_provider_for_devices(epforge_cann.register(), {})
with raises("cannot combine"):
    ort.ModelCompiler(settings, "whole.onnx")
"""
    machine.run(IMPORTS + code)


def test_malformed_arguments_that_name_the_provider_fail_with_the_reason(machine):
    code = """
import epforge_cann
epforge_cann.enable()
for providers, options, words in [
    ([[CANN, {}]], None, "(string, dict) tuples"),
    ([(OURS, None), CPU], None, "(string, dict) tuples"),
    ([CANN, CPU], [{}], "same length"),
    ([CANN], {"device_id": 0}, "should be a sequence"),
    ({CANN: {}}, None, "should be a sequence"),
]:
    with raises(words):
        Mine("whole.onnx", providers=providers, provider_options=options)
assert recorded(Mine("whole.onnx", providers=[[CPU, {}]])) == {CPU}
"""
    *failed, _ = lines(machine.run(IMPORTS + code))
    assert [line.split(": ")[2] for line in failed] == ["failed"] * 5


def test_cpu_sessions_are_taken_on_request(machine):
    code = """
import warnings, epforge_cann
epforge_cann.enable(take_cpu_sessions=True, options={"exclude_ops": ["Relu"]})
warnings.simplefilter("error")
stock = ["AzureExecutionProvider", CPU]
for providers in (None, [], [CPU], stock, ["CUDAExecutionProvider", CPU], [CPU, CANN]):
    session = Mine("whole.onnx", providers=providers)
    assert recorded(session) == {OURS, CPU} and runs_on_npu(session), providers
assert Mine("whole.onnx").get_providers() == [OURS, CPU]
assert recorded(Mine("whole.onnx", providers=[(CANN, {"exclude_ops": "Relu,Add"})])) == {OURS, CPU}

own = recording()
own.add_provider_for_devices(epforge_cann.register(), {})
assert recorded(InferenceSession("whole.onnx", own)) == {OURS}
saving = ort.SessionOptions()
saving.optimized_model_filepath = "saved.onnx"
assert not runs_on_npu(InferenceSession("whole.onnx", saving))
"""
    *taken, own, saving = lines(machine.run(IMPORTS + code))
    assert taken == [WHOLE.replace("2 of", "1 of") + " Left to the CPU: 1 Relu."] * 8
    assert "no count of its nodes, because its SessionOptions choose" in own
    assert "left on the CPU, because it saves the optimised model" in saving
    assert (machine.folder / "saved.onnx").exists()


def test_the_options_of_the_built_in_cann_provider(machine):
    code = """
import epforge_cann
epforge_cann.enable()
options = {
    "device_id": 0,
    "max_opqueue_num": 10000,
    "npu_mem_limit": 2 * 1024**3,
    "arena_extend_strategy": "kNextPowerOfTwo",
    "do_copy_in_default_stream": True,
    "enable_cann_graph": True,
    "enable_cann_subgraph": False,
    "dump_graphs": False,
    "dump_om_model": True,
    "op_select_impl_mode": "high_performance",
    "optypelist_for_implmode": "Gelu",
}
for mode in ("", "force_fp32", "cube_fp16in_fp32out", "allow_mix_precision_fp16"):
    session = Mine("whole.onnx", providers=[(CANN, options | {"precision_mode": mode})])
    assert recorded(session) == {OURS} and runs_on_npu(session)
session.set_providers([CANN], [session.get_provider_options()[CANN] | {"npu_mem_limit": 1}])
with raises("npu_mem_limit"):
    session.run(None, {"x": X})
"""
    done = machine.run(IMPORTS + code)
    ignored = (
        "max_opqueue_num, arena_extend_strategy, do_copy_in_default_stream, enable_cann_subgraph, "
        "dump_om_model, op_select_impl_mode, optypelist_for_implmode"
    )
    assert lines(done) == [f"{WHOLE} Options without effect: {ignored}."] * 5
    assert "has no effect" not in done.stderr


def test_two_providers_in_one_process(machine):
    machine.install("xnnpack")
    code = """
import epforge_cann, epforge_xnnpack
epforge_cann.enable()
epforge_xnnpack.enable(take_cpu_sessions=True)
XNNPACK = ("XnnpackExecutionProvider", {"intra_op_num_threads": 2})
assert {CANN, XNNPACK[0]} < set(listed())
for providers, expected in [
    ([CANN, XNNPACK], OURS),
    ([XNNPACK, CANN], "EpforgeXnnpackExecutionProvider"),
    (None, "EpforgeXnnpackExecutionProvider"),
]:
    session = Mine("whole.onnx", providers=providers)
    assert recorded(session) == {expected} and runs_on_npu(session) == (expected == OURS)
assert runs_on_npu(epforge_cann.InferenceSession("whole.onnx"))
"""
    done = machine.run(IMPORTS + code)
    assert [line.split(":")[0] for line in lines(done)] == [
        "epforge_cann",
        *["epforge_xnnpack"] * 2,
    ]


def test_a_provider_that_stands_in_for_none_is_asked_for_by_its_own_name(machine):
    cann = discover()["cann"]
    machine.install("cann", replace(cann, manifest=replace(cann.manifest, stands_in_for=BuiltIn())))
    code = """
import epforge_cann
before = listed(), get_device()
epforge_cann.enable()
assert (listed(), get_device()) == ([OURS, *before[0]], before[1])
assert runs_on_npu(Mine("whole.onnx", providers=[OURS]))
"""
    assert lines(machine.run(IMPORTS + code)) == [WHOLE]


def test_tensors_stay_on_the_device_by_the_built_in_name(machine):
    code = """
import epforge_cann
epforge_cann.enable()
from onnxruntime import OrtValue

# Before any session, and from an array that is not contiguous.
x = OrtValue.ortvalue_from_numpy(np.repeat(X, 2)[::2], "cann", 1)
y = OrtValue.ortvalue_from_shape_and_type([3], np.float32, device_type="cann", device_id=1)
assert x.device_name() == y.device_name() == "cann"
session = Mine("whole.onnx", providers=[(CANN, {"device_id": 1})])

binding = session.io_binding()
binding.bind_input("x", x.device_name(), 1, np.float32, x.shape(), x.data_ptr())
binding.bind_output("y", "cann", 1)
session.run_with_iobinding(binding)
[output] = binding.get_outputs()
assert output.device_name() == "cann"
assert output.numpy().tolist() == binding.copy_outputs_to_cpu()[0].tolist() == Y.tolist()

x.update_inplace(2 * X)
binding.bind_ortvalue_input("x", x)
binding.bind_ortvalue_output("y", y)
before = count("launches")
session.run_with_iobinding(binding)
assert count("launches") > before and y.numpy().tolist() == (2 * Y).tolist()

for array in (np.int64(7), np.zeros((0, 2), np.float16), np.array([True, False])):
    back = OrtValue.ortvalue_from_numpy(np.asarray(array), "cann").numpy()
    assert (back.dtype, back.shape, back.tolist()) == (array.dtype, array.shape, array.tolist())
on_host = OrtValue.ortvalue_from_numpy(X.copy())
on_host.update_inplace(Y)
assert (on_host.device_name(), on_host.numpy().tolist()) == ("cpu", Y.tolist())
with raises("16 bytes"):
    x.update_inplace(np.zeros(4, np.float32))
with raises("int32"):
    x.update_inplace(np.zeros(3, np.int32))
with raises("no device '5'"):
    binding.bind_output("y", "cann", 5)
assert not emulator("violations")
"""
    machine.run(IMPORTS + code, EPFORGE_CANN_EMULATOR_DEVICES=2)


def test_too_old_an_ort_fails_only_the_sessions_that_ask_for_the_provider(machine):
    code = """
onnxruntime.__version__ = "1.23.2"
import epforge_cann
epforge_cann.enable()
assert recorded(Mine("whole.onnx")) == {CPU}
with raises("needs ONNX Runtime 1.24.4 or later, and this is 1.23.2"):
    Mine("whole.onnx", providers=[CANN, CPU])
"""
    machine.run(IMPORTS + code)
