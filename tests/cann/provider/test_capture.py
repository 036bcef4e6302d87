"""`enable_cann_graph`: a plan's launches are captured once and then replayed."""

import numpy as np
import pytest
from cann.provider.support import CAPTURE, counting
from support.checks import Checked, check_network
from support.models import dense_layer, floats, parse

from epforge.models import NAMES, generate

pytestmark = pytest.mark.native


@pytest.mark.parametrize("name", NAMES)
def test_a_replay_reads_the_new_inputs(cann, name):
    network = generate(name)
    session = cann.open(network.model, options=CAPTURE)
    for seed in range(4):
        check_network(cann, session, network, network.feeds(batch=2, seed=seed))


def test_a_replay_leaves_earlier_outputs_alone(cann):
    checked = Checked(cann, dense_layer(), options=CAPTURE)
    inputs = [floats(2, 16, seed=seed) for seed in range(5)]
    outputs = [checked.session.run({"x": x}) for x in inputs]
    for x, output in zip(inputs, outputs, strict=True):
        checked.compare(output, x=x)


def test_a_capture_is_not_replayed_into_an_arena_that_has_moved(cann):
    checked = Checked(cann, dense_layer(), options=CAPTURE)
    for seed, rows in enumerate([1, 1, 1, 5000, 1, 1, 5000, 5000, 40000, 5000, 1]):
        checked.run(x=floats(rows, 16, seed=seed))


@pytest.mark.emulated
def test_a_warm_run_is_one_replay_and_no_launch(cann, emulator):
    network = generate("resnet")
    plain, captured = (cann.open(network.model, options=options) for options in ({}, CAPTURE))
    for seed in range(3):
        captured.run(network.feeds(seed=seed))
    feeds = network.feeds(seed=3)
    with counting(emulator) as counts:
        [replayed] = captured.run(feeds)
    assert counts["calls.aclmdlRIExecuteAsync"] == 1
    assert counts["launches"] == counts["calls.aclmdlRICaptureBegin"] == 0
    np.testing.assert_array_equal(replayed, plain.run(feeds)[0])


@pytest.mark.emulated
@pytest.mark.parametrize("options", [{}, {"enable_cann_graph": "0"}], ids=["default", "off"])
def test_nothing_is_captured_unless_asked(cann, emulator, options):
    checked = Checked(cann, dense_layer(), options=options)
    for _ in range(4):
        checked.run(x=floats(2, 16))
    assert [name for name in emulator.counters() if "aclmdlRI" in name] == []


@pytest.mark.emulated
def test_each_shape_has_its_capture_until_the_session_ends(cann, emulator):
    before = emulator.counters()["live.graphs"]
    checked = Checked(cann, dense_layer(), options=CAPTURE)
    for rows in [3, 2, 1] * 4:
        checked.run(x=floats(rows, 16))
    assert emulator.counters()["live.graphs"] == before + 3
    del checked
    assert emulator.counters()["live.graphs"] == before


@pytest.mark.emulated
def test_a_shape_that_comes_once_is_not_captured(cann, emulator):
    checked = Checked(cann, dense_layer(), options=CAPTURE)
    with counting(emulator) as counts:
        for rows in range(1, 6):
            checked.run(x=floats(rows, 16))
    assert counts["launches"] > 0 == counts["calls.aclmdlRICaptureBegin"]


@pytest.mark.emulated
@pytest.mark.parametrize("soc", ["Ascend310B4", "Ascend910A"])
def test_a_chip_that_is_known_not_to_capture_launches(host, emulator, capfd, soc):
    checked = Checked(host.load(soc=soc), dense_layer(), options=CAPTURE)
    for seed in range(4):
        checked.run(x=floats(2, 16, seed=seed))
    assert f"{soc} cannot capture" in capfd.readouterr().err
    assert emulator.counters()["calls.aclmdlRICaptureBegin"] == 0


@pytest.mark.emulated
def test_a_capture_that_the_chip_refuses_falls_back_to_launches(host, emulator, capfd):
    cann = host.load()
    # The provider goes on taking it for the chip that it first saw.
    emulator.set(soc="Ascend310B4")
    checked = Checked(cann, parse("(float[n, 16] x) => (y) { y = Tanh(x) }"), options=CAPTURE)
    for seed, rows in enumerate([2, 2, 2, 3, 3, 3, 2]):
        checked.run(x=floats(rows, 16, seed=seed))
    log = capfd.readouterr().err
    assert log.count("goes on without enable_cann_graph") == 1
    assert "207000" in log
    assert emulator.counters()["calls.aclmdlRICaptureBegin"] == 1
