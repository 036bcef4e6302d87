"""Finding CANN's libraries, in each layout, and what is said when they or a device are missing."""

import ctypes
import os
import shutil
import subprocess
from pathlib import Path

import pytest
from cann.emulator.control import CORE
from cann.provider.decoding import Text
from cann.provider.support import CAPTURE, LIBRARY_DIR, counting, kernels
from support.checks import Checked, check_network, open_with_report
from support.models import dense_layer, floats, parse

from epforge.models import generate
from epforge.models.decoder import genai_decoder
from epforge.smoke.plugin import open_on_cpu

pytestmark = [pytest.mark.native, pytest.mark.emulated]

CLASSIC = {"libascendcl.so", "libnnopbase.so", "libopapi.so"}
TRANSFORMER = "libopapi_transformer.so"
SPLIT = {"libacl_rt.so", "libnnopbase.so", "libopapi_nn.so", "libopapi_math.so", TRANSFORMER}


def install(host, folder, names=CLASSIC):
    """Copies, so that the process's maps tell one toolkit from another."""
    folder.mkdir(parents=True)
    for name in names:
        shutil.copy(host.folder / ("" if name in CLASSIC else "split") / name, folder)
    (folder / CORE).symlink_to(host.folder / CORE)
    return folder


def compile_library(path, *flags):
    command = [os.environ.get("CXX", "c++"), "-shared", "-o", path, "-x", "c++", os.devnull]
    subprocess.run([*command, *flags], check=True)


def loaded_libraries():
    lines = Path("/proc/self/maps").read_text().splitlines()
    paths = {Path(line.split(maxsplit=5)[-1]) for line in lines}
    return {path for path in paths if path.name in CLASSIC | SPLIT}


def check_runs(cann):
    network = generate("resnet")
    check_network(cann, cann.open(network.model), network, network.feeds())


@pytest.fixture
def home(host, tmp_path, monkeypatch):
    """An empty home folder, with no variable that points to a toolkit."""
    monkeypatch.delenv(LIBRARY_DIR, raising=False)
    monkeypatch.setenv("HOME", str(tmp_path / "用户 home"))
    return tmp_path / "用户 home"


@pytest.mark.parametrize(
    ("layout", "names"), [(".", CLASSIC), ("split", SPLIT)], ids=["8.1", "8.5"]
)
def test_each_layout_runs(host, layout, names):
    """OpenCV PR 23936: a library moved between versions."""
    check_runs(host.load(layout))
    assert loaded_libraries() == {(host.folder / layout / name).resolve() for name in names}


def test_old_and_new_operator_libraries_are_never_mixed(host, tmp_path):
    folder = install(host, tmp_path / "lib64", SPLIT | {"libopapi.so"})
    check_runs(host.load(folder))
    operators = {path.name for path in loaded_libraries() if "opapi" in path.name}
    assert operators in ({"libopapi.so"}, {"libopapi_nn.so", "libopapi_math.so", TRANSFORMER})


@pytest.mark.parametrize("state", ["installed", "missing", "broken"])
def test_a_decoder_runs_with_or_without_the_library_for_transformers(
    host, emulator, tmp_path, capfd, state
):
    folder = install(
        host, tmp_path / "lib64", SPLIT - {TRANSFORMER} if state != "installed" else SPLIT
    )
    if state == "broken":
        (folder / TRANSFORMER).write_text("not a library")
    text = Text(host.load(folder), genai_decoder("float16"), capacity=32)
    with counting(emulator) as counts:
        text.step(5)
        text.steps(3)
    assert ("IncreFlashAttentionV4" in kernels(counts)) == (state == "installed")
    assert (TRANSFORMER in capfd.readouterr().err) == (state == "broken")


def test_an_operator_may_be_in_the_legacy_library(host, tmp_path):
    folder = install(host, tmp_path / "lib64", SPLIT)
    (folder / "libopapi_nn.so").rename(folder / "libopapi_legacy.so")
    compile_library(folder / "libopapi_nn.so")
    check_runs(host.load(folder))


def test_a_function_that_cann_lacks_costs_only_its_operator(host):
    cann = host.load("reduced")
    check_runs(cann)
    # This CANN has no Mish, so the core gives it the parts.
    checked = Checked(cann, parse("(float[2, 8] x) => (y) { y = Mish(x) }", opset=18))
    assert checked.placement.provider_nodes == ("Mish",)
    checked.run(x=floats(2, 8))


def test_the_refusal_names_the_function_that_cann_lacks(host, tmp_path):
    folder = install(host, tmp_path / "lib64", SPLIT)
    compile_library(folder / "libopapi_nn.so")
    model = parse("(float[2, 8] x) => (y) { a = Softmax(x) y = Neg(a) }")
    checked, report = open_with_report(host.load(folder), model, tmp_path)
    assert checked.placement.provider_nodes == ("Neg",)
    checked.run(x=floats(2, 8))
    [refusal] = report["refusals"]
    assert "aclnnSoftmax" in refusal["reason"]


def test_a_cann_without_capture_warns_and_launches(host, capfd):
    checked = Checked(host.load("reduced"), dense_layer(), options=CAPTURE)
    for seed in range(3):
        checked.run(x=floats(2, 16, seed=seed))
    assert capfd.readouterr().err.count("enable_cann_graph") == 1


PLACES = [LIBRARY_DIR, "ASCEND_HOME_PATH", "ASCEND_TOOLKIT_HOME", "~/Ascend"]


@pytest.mark.parametrize("first", range(len(PLACES)), ids=PLACES)
def test_all_libraries_come_from_the_first_toolkit(host, home, tmp_path, first):
    """sgl-kernel-npu issue 485: two toolkits were mixed."""
    folders = []
    for place in PLACES[first:-1]:
        folders.append(install(host, tmp_path / place / "lib64"))
        os.environ[place] = str(folders[-1] if place == LIBRARY_DIR else folders[-1].parent)
    folders.append(install(host, home / "Ascend/ascend-toolkit/latest/lib64"))
    check_runs(host.load())
    assert loaded_libraries() == {folders[0].resolve() / name for name in CLASSIC}


def test_a_users_install_of_cann_8_5_is_found_past_a_dangling_link(host, home):
    folder = install(host, home / "Ascend/cann-8.5.0/lib64", SPLIT)
    (home / "Ascend/cann").symlink_to("cann-8.5.0")
    (home / "Ascend/ascend-toolkit").mkdir()
    (home / "Ascend/ascend-toolkit/latest").symlink_to("../removed")
    check_runs(host.load())
    assert loaded_libraries() == {folder.resolve() / name for name in SPLIT}


@pytest.mark.parametrize("variable", [LIBRARY_DIR, "ASCEND_HOME_PATH"])
def test_a_named_toolkit_that_is_missing_is_not_replaced(host, home, tmp_path, capfd, variable):
    install(host, home / "Ascend/ascend-toolkit/latest/lib64")
    os.environ[variable] = str(tmp_path / "removed")
    reason = host.why_no_device(capfd)
    assert variable in reason
    assert str(tmp_path / "removed") in reason
    assert loaded_libraries() == set()


@pytest.mark.parametrize("missing", sorted(CLASSIC))
def test_a_missing_library_is_named_and_not_borrowed(host, home, tmp_path, capfd, missing):
    install(host, home / "Ascend/ascend-toolkit/latest/lib64")
    folder = install(host, tmp_path / "broken/lib64", CLASSIC - {missing})
    os.environ["ASCEND_HOME_PATH"] = str(folder.parent)
    assert missing in host.why_no_device(capfd)
    assert {path.parent for path in loaded_libraries()} <= {folder.resolve()}


def test_without_a_toolkit_the_log_says_how_to_name_one(host, home, capfd):
    if Path("/usr/local/Ascend").exists():
        pytest.skip("this machine has a toolkit")
    reason = host.why_no_device(capfd)
    assert "toolkit" in reason
    assert "ASCEND_HOME_PATH" in reason or "set_env.sh" in reason


def test_without_a_driver_the_log_names_it(host, tmp_path, capfd):
    """dlinfer PR 47: a container that has the toolkit, but no driver mounted."""
    try:
        ctypes.CDLL("libascend_hal.so")
    except OSError:
        pass
    else:
        pytest.skip("this machine has a driver")
    folder = install(host, tmp_path / "lib64")
    compile_library(tmp_path / "libascend_hal.so")
    compile_library(
        folder / "libascendcl.so", "-Wl,--no-as-needed", f"-L{tmp_path}", "-lascend_hal"
    )
    os.environ[LIBRARY_DIR] = str(folder)
    reason = host.why_no_device(capfd).replace(str(tmp_path), "")
    assert "libascend_hal.so" in reason
    assert "driver" in reason


def test_a_runtime_without_its_functions_is_no_device(host, tmp_path, capfd):
    folder = install(host, tmp_path / "lib64")
    compile_library(folder / "libascendcl.so")
    os.environ[LIBRARY_DIR] = str(folder)
    assert f"{folder} lacks acl" in host.why_no_device(capfd)


def test_without_a_device_the_log_says_so_and_the_cpu_still_works(host, capfd):
    reason = host.why_no_device(capfd, devices=0)
    assert "no device" in reason
    assert "/dev/davinci" in reason
    assert open_on_cpu(dense_layer()).run({"x": floats(2, 16)})[0].shape == (2, 16)
