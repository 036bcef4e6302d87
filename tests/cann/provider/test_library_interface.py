"""The library as a file: its exports, what it says about itself, and the ORT that it needs."""

import ctypes
import json
import subprocess

import onnx.defs
import onnxruntime
import pytest

import epforge

pytestmark = pytest.mark.native

ENTRY_POINTS = {
    "CreateEpFactories",
    "EpforgeGetBuildInfo",
    "GetFunctionEntryByName",
    "ReleaseEpFactory",
}
#: The single operators of ORT's built-in CANN provider.
BUILT_IN = {
    "Abs", "Add", "AveragePool", "BatchNormalization", "Cast", "Ceil", "Conv", "Cos", "Div",
    "Dropout", "Erf", "Exp", "Flatten", "Floor", "Gemm", "GlobalAveragePool", "GlobalMaxPool",
    "Identity", "Log", "MatMul", "MaxPool", "Mul", "Neg", "Reciprocal", "Relu", "Reshape", "Round",
    "Sin", "Sqrt", "Sub", "Transpose",
}  # fmt: skip


@pytest.fixture
def library(built):
    return ctypes.CDLL(str(built.library))


@pytest.fixture
def build_info(library):
    library.EpforgeGetBuildInfo.restype = ctypes.c_char_p
    return json.loads(library.EpforgeGetBuildInfo())


def test_it_exports_the_entry_points_alone(built):
    listing = subprocess.check_output(["readelf", "--dyn-syms", "-W", built.library], text=True)
    rows = [line.split() for line in listing.splitlines()]
    defined = {row[7] for row in rows if len(row) > 7 and row[4] != "LOCAL" and row[6].isdigit()}
    assert defined == {f"{name}@@EPFORGE_1" for name in ENTRY_POINTS}


def test_it_links_neither_cann_nor_ort(built):
    """vllm-ascend issue 6264: it builds and loads on a machine without a driver."""
    listing = subprocess.check_output(["readelf", "-d", built.library], text=True)
    needed = [line for line in listing.splitlines() if "(NEEDED)" in line]
    assert needed
    for part in ("acl", "ascend", "opapi", "nnopbase", "onnxruntime", "emulator"):
        assert not any(part in line for line in needed)


def test_entry_points_can_be_looked_up_by_name(library):
    lookup = library.GetFunctionEntryByName
    lookup.restype = ctypes.c_void_p
    for name in ENTRY_POINTS - {"GetFunctionEntryByName"}:
        assert lookup(name.encode()) == ctypes.cast(library[name], ctypes.c_void_p).value
    assert lookup(b"aclInit") is None


def test_the_build_info_identifies_the_build(build_dir, built, build_info):
    sdk = json.loads((build_dir / "report.json").read_bytes())["providers"]["cann"]["sdk"]
    assert build_info["schema"] == 1
    assert (build_info["name"], build_info["provider_name"]) == ("cann", built.provider_name)
    assert build_info["version"] == epforge.__version__
    assert build_info["sdk"]["kind"] == sdk["kind"]
    assert (build_info["sdk"]["version"] or None) == sdk["version"]


def test_the_build_info_lists_at_least_135_operators(build_info):
    operators = build_info["operators"]
    assert len(operators) >= 135
    schemas = onnxruntime.capi.onnxruntime_pybind11_state.get_all_operator_schema()
    known = {f"{each.domain}:{each.name}".lstrip(":") for each in schemas}
    assert all(
        (onnx.defs.has(name) or name in known) and types for name, types in operators.items()
    )
    assert len(BUILT_IN) == 31
    for name in BUILT_IN:
        assert {"float", "float16"} <= set(operators[name]), name


def test_an_ort_that_is_too_old_gets_a_message(library):
    """A stand-in for ORT 1.23, which has no API 24. CreateStatus is the first entry of an API."""
    messages = []
    status = 0x5747

    @ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_int, ctypes.c_char_p)
    def create_status(code, message):
        messages.append(message.decode())
        return status

    def table(*functions):
        return (ctypes.c_void_p * len(functions))(
            *(ctypes.cast(function, ctypes.c_void_p) for function in functions)
        )

    api, version = table(create_status), ctypes.create_string_buffer(b"1.23.2")

    @ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_uint32)
    def get_api(number):
        return ctypes.addressof(api) if number <= 23 else None

    @ctypes.CFUNCTYPE(ctypes.c_void_p)
    def get_version():
        return ctypes.addressof(version)

    library.CreateEpFactories.restype = ctypes.c_void_p
    factories, count = (ctypes.c_void_p * 4)(), ctypes.c_size_t(0)
    base = table(get_api, get_version)
    arguments = b"cann", base, None, factories, ctypes.c_size_t(4), ctypes.byref(count)
    assert library.CreateEpFactories(*arguments) == status
    [message] = messages
    assert "1.23.2" in message
    assert "1.24" in message
    assert count.value == 0
