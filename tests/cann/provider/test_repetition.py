"""A warm run launches the executors of the first, wherever CANN lets them be kept."""

import pytest
from cann.provider.support import CAPTURE, counting, kernels, on_device, upload
from support.checks import Checked, bind, check_network, download
from support.models import floats, parse

from epforge.models import generate

pytestmark = [pytest.mark.native, pytest.mark.emulated]


def first_phases(counts):
    return {name: count for name, count in counts.items() if name.endswith("GetWorkspaceSize")}


def test_equal_layers_share_one_executor(cann, emulator):
    model = parse("(float[64] x) => (y) { a = Tanh(x) b = Tanh(a) c = Tanh(b) y = Add(c, x) }")
    with counting(emulator) as whole:
        checked = Checked(cann, model)
        checked.run(x=floats(64))
        with counting(emulator) as warm:
            checked.run(x=floats(64, seed=1))
    assert whole["live.executors"] == 2
    assert kernels(warm) == {"Tanh": 3, "Add": 1}
    assert first_phases(warm) == {}
    assert warm["calls.aclCreateTensor"] == 0


@pytest.mark.parametrize("name", ["resnet", "bert"])
def test_most_calls_of_a_warm_network_have_no_first_phase(a2, emulator, name):
    network = generate(name)
    session = a2.open(network.model)
    check_network(a2, session, network, network.feeds(seed=0))
    with counting(emulator) as counts:
        check_network(a2, session, network, network.feeds(seed=1))
    assert sum(first_phases(counts).values()) <= counts["launches"] / 4


def test_an_executor_follows_the_callers_tensors(cann):
    checked = Checked(cann, parse("(float[64] x, float[64] z) => (y) { y = Sub(x, z) }"))
    arrays = [floats(64, seed=seed) for seed in range(3)]
    tensors, outputs = [upload(array) for array in arrays], [on_device([64]) for _ in range(4)]
    pairs = [(0, 0), (0, 1), (2, 1), (1, 1)]
    for (x, z), y in zip(pairs, outputs, strict=True):
        binding = bind(checked.session, {"x": tensors[x], "z": tensors[z]}, [y])
        checked.session.ort.run_with_iobinding(binding)
    for (x, z), y in zip(pairs, outputs, strict=True):
        checked.compare([download(y)], x=arrays[x], z=arrays[z])


def test_a_call_that_cann_will_not_repeat_is_asked_about_once(cann, emulator):
    checked = Checked(cann, parse("(float[64] x) => (y) { y = Tanh(x) }"))
    with emulator.settings(repeatable="refuse"), counting(emulator) as counts:
        for seed in range(3):
            checked.run(x=floats(64, seed=seed))
    assert counts["calls.aclSetAclOpExecutorRepeatable"] == 1
    assert counts["calls.aclnnTanhGetWorkspaceSize"] == 3
    assert counts["live.executors"] == 0


def test_a_session_that_captures_keeps_no_executor(cann, emulator):
    checked = Checked(cann, parse("(float[64] x) => (y) { y = Tanh(x) }"), options=CAPTURE)
    with counting(emulator) as counts:
        for seed in range(3):
            checked.run(x=floats(64, seed=seed))
    assert counts["calls.aclmdlRIExecuteAsync"] == 1
    assert counts["calls.aclSetAclOpExecutorRepeatable"] == 0
