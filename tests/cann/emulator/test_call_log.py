"""The log of distinct operator calls."""

import json
from contextlib import closing, suppress

import numpy as np
import pytest
from cann.emulator.acl import DECLARATIONS, INVALID_ARGUMENT, OPERATORS, AclError
from cann.emulator.device import ND, Device, Out, declined, sample

pytestmark = [pytest.mark.emulated, pytest.mark.native]


def logged(folder):
    return [json.loads(line) for file in folder.iterdir() for line in file.read_text().splitlines()]


@pytest.fixture
def log(device, tmp_path):
    with device.control.settings(call_log=tmp_path):
        yield lambda: logged(tmp_path)


def test_equal_calls_share_a_line_that_counts_their_launches(device, log):
    for size in [3] * 12 + [4]:
        device.run("Relu", sample((size,)), Out((size,)))
    unused = device.prepare("Relu", sample((5,)), device.empty((5,)))
    device.acl.aclDestroyAclOpExecutor(unused.handle)
    found = [(call["op"], call["args"][0]["tensor"]["shape"], call["count"]) for call in log()]
    assert found == [("Relu", [3], 12), ("Relu", [4], 1), ("Relu", [5], 0)]


def test_a_line_has_views_scalars_and_shared_storage(device, log):
    whole = device.tensor(sample((16,)))
    first = device.view(whole.address, (2, 2), strides=(4, 1), offset=1, stored=16)
    device.run("Add", first, first, -np.inf, Out((2, 2)))
    (call,) = log()
    a, b, alpha, out = call["args"]
    assert a == b
    assert a["tensor"].pop("address") != out["tensor"]["address"]
    view = {"shape": [2, 2], "strides": [4, 1], "offset": 1, "storage": [16]}
    assert a == {"tensor": {"type": 0, "format": ND, **view}}
    assert alpha == {"scalar": {"type": 0, "value": "-inf"}}
    assert (call["soc"], call["status"]) == ("Ascend910B3", 0)


@pytest.mark.parametrize("operator", sorted(OPERATORS))
def test_every_operator_logs_its_arguments_in_order(device, log, operator):
    def example(kind, number):
        """An argument that differs from its neighbours, and what is to be found in its entry."""
        match kind:
            case "aclTensor*":
                return sample((number,)), f'"shape": [{number}]'
            case "aclTensorList*":
                return [sample((number,))], f'"shape": [{number}]'
            case "aclScalar*":
                return number, f'"value": {number}'
            case "aclIntArray*":
                return [number], f'"ints": [{number}]'
            case "aclDataType":
                return "int64", "9"
            case "char*":
                return b'a"b', r'"a\"b"'
            case "bool":
                return number % 2, json.dumps(number % 2 == 1)
        return number, str(number)

    kinds = DECLARATIONS[f"aclnn{operator}GetWorkspaceSize"][1][:-2]
    arguments, parts = zip(*(example(kind, n) for n, kind in enumerate(kinds, 1)), strict=True)
    with device.control.settings(refuse=f"aclnn{operator}"), suppress(AclError):
        device.prepare(operator, *arguments)
    device.control.reset()
    (call,) = log()
    assert call["status"] != 0
    for entry, part in zip(call["args"], parts, strict=True):
        assert part in json.dumps(entry)


def test_the_variable_starts_a_file_for_each_emulator(load, tmp_path):
    for _ in range(2):
        acl = load(EPFORGE_CANN_EMULATOR_CALL_LOG=str(tmp_path))
        acl.aclInit(None)
        with closing(Device(acl)) as device:
            device.run("Relu", sample((3,)), Out((3,)))
    assert [call["count"] for call in logged(tmp_path)] == [1, 1]


def test_the_folder_must_exist(acl, tmp_path):
    with pytest.raises(ValueError, match="is not a folder that exists"):
        acl.control.set(call_log=tmp_path / "absent")


def test_only_the_named_operator_is_refused(device, log):
    with device.control.settings(refuse="aclnnRelu"):
        with declined(INVALID_ARGUMENT, "aclnnReluGetWorkspaceSize: it is set to be refused"):
            device.run("Relu", sample((3,)), Out((3,)))
        device.run("Abs", sample((3,)), Out((3,)))
    assert [(call["op"], call["status"]) for call in log()] == [("Relu", 161002), ("Abs", 0)]
