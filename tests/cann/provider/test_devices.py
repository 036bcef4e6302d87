"""Hosts with several devices."""

import onnxruntime
import pytest
from cann.provider.support import HUAWEI, counting, on_device, upload, with_and_without_capture
from support.checks import Checked, bind, download, error_of
from support.models import dense_layer, floats, parse

pytestmark = pytest.mark.native


def test_each_device_describes_itself(cann):
    for number, device in enumerate(cann.devices):
        assert device.device.type == onnxruntime.OrtHardwareDeviceType.NPU
        assert device.device.vendor_id == HUAWEI
        assert device.ep_metadata["device_id"] == str(number)
        assert device.ep_metadata["chip"].startswith("Ascend")
        assert device.ep_metadata["precision"] in ("fp32", "fp16")


def test_sessions_on_all_devices_take_turns_on_one_thread(cann):
    sessions = [
        Checked(cann, dense_layer(), device=number, options={"device_id": str(number)})
        for number in range(len(cann.devices))
    ]
    for seed, checked in enumerate(sessions * 2):
        checked.run(x=floats(2, 16, seed=seed))


@pytest.mark.emulated
@with_and_without_capture
def test_a_thread_never_launches_for_two_devices(host, emulator, options):
    """The emulator refuses that for a call whose executor is not kept, such as a Concat's."""
    cann = host.load(devices=3)
    model = parse("(float[n, 4] x) => (y) { a = Concat<axis = 1>(x, x) y = Tanh(a) }")
    sessions = [Checked(cann, model, device=number, options=options) for number in (1, 0, 2)]
    for seed, checked in enumerate(sessions * 4):
        checked.run(x=floats(2, 4, seed=seed))
    assert {f"launches.{number}" for number in range(3)} <= set(emulator.counters())
    with emulator.settings(kernels="missing"):
        assert "561112" in error_of(sessions[1].session.run, {"x": floats(3, 4)})


@pytest.mark.parametrize("number", [1, 99, 2**32])
def test_device_id_must_agree_with_the_chosen_device(cann, number):
    message = error_of(cann.open, dense_layer(), device=0, options={"device_id": str(number)})
    assert "device_id" in message


@pytest.mark.emulated
def test_each_session_keeps_to_its_device(host, emulator):
    """The emulator refuses a workspace or a weight of another device (llama.cpp PR 15763)."""
    cann = host.load(devices=3)
    assert len(cann.devices) == 3
    assert emulator.live() == {}, "listing the devices must not occupy them"
    sessions = {number: Checked(cann, dense_layer(), device=number) for number in (2, 1)}
    for number in (2, 1, 2, 1):
        with counting(emulator) as counts:
            sessions[number].run(x=floats(2, 16))
        assert counts[f"launches.{number}"] == counts["launches"] > 0
    assert "device_bytes.0" not in emulator.live()
    assert "device_id" in error_of(cann.open, dense_layer(), device=2, options={"device_id": "1"})


@pytest.mark.emulated
def test_tensors_move_between_devices(host, emulator):
    cann = host.load(devices=2)
    x = floats(2, 16)
    here, there = upload(x, device=0), on_device(x.shape, device=1)
    assert {"device_bytes.0", "device_bytes.1"} <= set(emulator.live())
    onnxruntime.copy_tensors([here], [there])

    checked = Checked(cann, dense_layer(), device=1)
    for source in (there, here):
        y = on_device(x.shape, device=1)
        checked.session.ort.run_with_iobinding(bind(checked.session, {"x": source}, [y]))
        checked.compare([download(y)], x=x)


@pytest.mark.emulated
@pytest.mark.parametrize("order", [(0, 1, 2), (2, 0)])
def test_a_session_with_several_devices_runs_on_the_first(host, emulator, order):
    """onnxruntime-genai and optimum pass all of them."""
    cann = host.load(devices=3)

    def open_with(options):
        settings = onnxruntime.SessionOptions()
        settings.add_provider_for_devices([cann.devices[number] for number in order], options)
        model = dense_layer().SerializeToString()
        return onnxruntime.InferenceSession(model, settings, enable_fallback=0)

    x = floats(2, 16)
    with counting(emulator) as counts:
        results = open_with({}).run(None, {"x": x})
    assert counts[f"launches.{order[0]}"] == counts["launches"] > 0
    Checked(cann, dense_layer()).compare(results, x=x)
    assert "ASCEND_RT_VISIBLE_DEVICES" in error_of(open_with, {"device_id": "1"})


@pytest.mark.emulated
@pytest.mark.parametrize("count", [8, 9, 16])
def test_past_eight_devices_a_warning_says_how_to_reach_the_rest(host, capfd, count):
    cann = host.load(devices=count)
    assert len(cann.devices) == 8
    assert ("ASCEND_RT_VISIBLE_DEVICES" in capfd.readouterr().err) == (count > 8)
    Checked(cann, dense_layer(), device=7).run(x=floats(2, 16))


@pytest.mark.emulated
def test_visible_devices_are_numbered_from_zero(host, emulator):
    cann = host.load(devices=16, visible_devices="12,15")
    assert [device.ep_metadata["device_id"] for device in cann.devices] == ["0", "1"]
    Checked(cann, dense_layer(), device=1).run(x=floats(2, 16))
    assert emulator.counters()["launches.15"] == emulator.counters()["launches"] > 0
