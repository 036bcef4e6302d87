"""Layouts, settings, counters and planted failures."""

import re
import subprocess
import sys
from collections import Counter
from contextlib import closing

import numpy as np
import pytest
from cann.emulator.acl import (
    DECLARATIONS,
    INVALID_PARAM,
    KERNEL_FAULT,
    KERNEL_NOT_FOUND,
    LAYOUTS,
    OPERATORS,
    STUBS,
    AclError,
)
from cann.emulator.device import Device, Out, declined, sample

pytestmark = [pytest.mark.emulated, pytest.mark.native]

X = sample((2, 3))
IN_TRANSFORMER = ("aclnnIncreFlash", "aclnnPromptFlash", "aclnnRotary")
NOT_IN_REDUCED = ("aclnnMish", "aclmdlRI", *IN_TRANSFORMER)
DOCUMENTATION = STUBS.parents[2] / "docs/emulator.md"


@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_layout_is_marked_and_computes(build_dir, load, layout):
    acl = load(layout)
    assert (build_dir / "emulator/cann" / layout / "EMULATED").is_file()
    acl.aclInit(None)
    with closing(Device(acl)) as device:
        device.check("Relu", X, expected=np.maximum(X, 0))
        device.check("Neg", X, expected=-X)
    assert acl.control.counters()["launches"] == 2


@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_declared_function_is_in_one_library_unless_the_layout_lacks_it(load, layout):
    acl = load(layout)
    for name in DECLARATIONS:
        is_lacking = layout == "reduced" and name.startswith(NOT_IN_REDUCED)
        assert len(acl.exporters(name)) == (0 if is_lacking else 1), name


def test_the_split_layout_has_each_function_where_cann_has_it(load):
    acl = load("split")
    names = ("aclrtMalloc", "aclCreateTensor", "aclnnConvolution", "aclnnFlip", "aclnnAdd")
    homes = [acl.exporters(name)[0] for name in names]
    assert homes == ["acl_rt", "nnopbase", "opapi_nn", "opapi_nn", "opapi_math"]
    for name in DECLARATIONS:
        assert (acl.exporters(name) == ["opapi_transformer"]) == name.startswith(IN_TRANSFORMER)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_built_libraries_find_their_core_by_themselves(build_dir, load, layout):
    for name in LAYOUTS[layout]:
        library = build_dir / "emulator/cann" / layout / f"lib{name}.so"
        script = "import ctypes, sys; ctypes.CDLL(sys.argv[1]).EpforgeEmulatorReset()"
        subprocess.run([sys.executable, "-IS", "-c", script, library], check=True)


def test_settings_come_from_the_environment(load):
    acl = load(
        EPFORGE_CANN_EMULATOR_SOC="Ascend310P3",
        EPFORGE_CANN_EMULATOR_DEVICES="9",
        ASCEND_RT_VISIBLE_DEVICES="8,0,4",
        EPFORGE_CANN_EMULATOR_KERNELS="",
    )
    acl.aclInit(None)
    assert acl.aclrtGetSocName() == "Ascend310P3"
    assert acl.number("aclrtGetDeviceCount") == 3
    assert acl.control.get("kernels") == "installed"


def test_the_default_is_one_a2_device(load):
    acl = load()
    acl.aclInit(None)
    assert (acl.aclrtGetSocName(), acl.number("aclrtGetDeviceCount")) == ("Ascend910B3", 1)


def test_a_bad_variable_fails_init_and_is_named(load):
    acl = load(EPFORGE_CANN_EMULATOR_DEVICES="two")
    with declined(INVALID_PARAM, "EPFORGE_CANN_EMULATOR_DEVICES: 'two' is not a number from 0"):
        acl.aclInit(None)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("soc", "Ascend910B"),
        ("devices", "17"),
        ("devices", "-1"),
        ("devices", "2 "),
        ("visible_devices", "0,0"),
        ("visible_devices", "0,,1"),
        ("memory_limit", "1GB"),
        ("memory_limit", "9" * 20),
        ("kernels", "none"),
        ("fp32_convolution", "no"),
        ("wrong_result", "Relu"),
        ("fail_call", ""),
    ],
)
def test_a_bad_setting_is_named_and_changes_nothing(acl, name, value):
    before = acl.control.get(name)
    with pytest.raises(ValueError, match=f"{name}: '{value}' is not "):
        acl.control.set(**{name: value})
    assert acl.control.get(name) == before


def test_an_unknown_setting_is_refused(acl):
    with pytest.raises(ValueError, match="no such setting"):
        acl.control.set(chip="Ascend310P3")
    with pytest.raises(ValueError, match="no such setting"):
        acl.control.get("chip")


@pytest.mark.parametrize(
    ("kernels", "code", "words"),
    [("missing", 561112, "not installed"), ("other_chip", KERNEL_NOT_FOUND, "for Ascend910B3")],
)
def test_without_the_right_kernels_package_operators_fail(device, kernels, code, words):
    with device.control.settings(kernels=kernels), declined(code, words):
        device.run("Neg", X, Out(X.shape))


@pytest.mark.parametrize("values", [X, np.float32([-1, 0, 1, 1e30]), np.int8([-1, 0, 1, 127])])
def test_one_operator_can_be_made_wrong_in_every_element(device, values):
    with device.control.settings(wrong_result="aclnnNeg"):
        assert (device.run("Neg", values, Out(values.shape, values.dtype)) != -values).all()
        device.check("Abs", values, expected=abs(values))


def test_counters_follow_the_calls(acl, device):
    acl.control.reset()
    device.run("Cat", [X, X], 0, Out((4, 3)))
    counters = acl.control.counters()
    expected = {
        "allocations": 4,
        "launches": 1,
        "launches.0": 1,
        "synchronizations": 1,
        "copies.host_to_device": 2,
        "bytes.host_to_device": 48,
        "copies.device_to_host": 1,
        "bytes.device_to_host": 48,
        "calls.aclnnCat": 1,
        "calls.aclCreateTensor": 3,
    }
    assert {name: counters[name] for name in expected} == expected
    assert counters["calls"] == sum(n for name, n in counters.items() if name.startswith("calls."))


def test_live_objects_are_counted_and_survive_a_reset(acl, device):
    device.pinned(10)
    x = device.tensor(X)
    executor = device.prepare("ConstantPadNd", x, [0, 0], 0.0, x)
    acl.control.reset()
    assert acl.control.live() == {
        "contexts": 1,
        "streams": 1,
        "host_blocks": 1,
        "host_bytes": 10,
        "device_blocks": 2,
        "device_bytes": X.nbytes + executor.workspace_size,
        "device_bytes.0": X.nbytes + executor.workspace_size,
        "tensors": 1,
        "scalars": 1,
        "int_arrays": 1,
        "executors": 1,
    }
    assert acl.control.counters()["calls"] == 0
    acl.aclDestroyAclOpExecutor(executor.handle)


def test_each_call_can_be_failed_and_a_correct_caller_then_leaks_nothing(acl):
    def work():
        acl.aclrtSetDevice(0)
        try:
            with closing(Device(acl)) as device:
                device.pinned(4)
                device.check("Cat", [X, X], 0, expected=np.vstack([X, X]))
                device.check("ConstantPadNd", X, [0, 0], 0.0, expected=X)
        finally:
            acl.aclrtResetDevice(0)

    work()
    counters = acl.control.counters()
    failed = Counter()
    for number in range(1, counters["calls"] + 1):
        acl.control.fail_call(number)
        assert acl.control.failed_call() is None
        with pytest.raises(AclError, match="planted failure") as caught:
            work()
        assert f"emulated {acl.control.failed_call()}: " in str(caught.value)
        assert acl.control.live() == {}
        failed[f"calls.{acl.control.failed_call()}"] += 1
    assert failed == {name: n for name, n in counters.items() if name.startswith("calls.")}
    work()


def test_a_failed_synchronise_drops_the_waiting_work(device):
    y = device.empty(X.shape)
    device.enqueue("Neg", X, y)
    device.control.fail_call(1)
    with declined(KERNEL_FAULT, "planted failure"):
        device.synchronize()
    device.synchronize()
    assert np.isnan(device.read(y)).all()


def test_the_documentation_lists_every_operator_and_no_other():
    table = DOCUMENTATION.read_text().partition("## Operators")[2].partition("\n## ")[0]
    rows = re.findall(r"^\| (\w[^|]*) \|", table, re.M)[1:]
    assert {name for row in rows for name in row.split(", ")} == OPERATORS
