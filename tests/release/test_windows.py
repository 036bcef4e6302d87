"""Windows libraries and wheels, built here and run in ONNX Runtime's Windows wheel under Wine."""

import json
import re
import shutil
import tarfile
import zipfile
from pathlib import Path

import onnx
import pytest
from orchestrator.support import EPFORGE, appended, copy_checkout, needs, replace
from release.support import digests, only_shell_tools, run_long, the_one

from epforge.base.child import Child
from epforge.base.locations import host_platform
from epforge.base.progress import Progress
from epforge.base.targets import WINDOWS
from epforge.fetch.sources import Sources
from epforge.models import generate
from epforge.runtime.interpreters import OLDEST_ORT, newest_ort, prepare_interpreter
from epforge.sdk.toolchain import pinned_toolchain

pytestmark = [
    pytest.mark.release,
    pytest.mark.skipif(host_platform() != "linux-x86_64", reason="needs an x86_64 host"),
    needs("wine"),
]

WHEEL = "*-py3-none-win_amd64.whl"


def epforge(user, command, name, *flags, **variables):
    words = [command, "--providers", name, "--target", WINDOWS, *flags]
    return run_long(user, *EPFORGE, *words, **variables)


def assert_passed_under_wine(release):
    artifacts = json.loads((release / "manifest.json").read_bytes())["artifacts"]
    [tests] = (each["tests"] for each in artifacts if each["file"] == the_one(release, WHEEL).name)
    assert [test["onnxruntime"] for test in tests] == [OLDEST_ORT, newest_ort()]
    for test in tests:
        assert (test["status"], test["ran_on"], test["qemu"]) == ("passed", "emulated", False)
        assert re.match(r"\d+\.\d", test["wine"])


def start_in_an_empty_folder(user, kind):
    shutil.rmtree(user.folder / "providers")
    user.epforge("new", "acme", "--kind", kind).ok()
    return user.folder / "providers/acme"


@pytest.mark.parametrize("kind", ["provider", "custom-ops"])
def test_a_new_library_is_released(user, kind):
    start_in_an_empty_folder(user, kind)
    assert "under Wine" in epforge(user, "package", "acme").ok().stdout
    assert_passed_under_wine(user.folder / "dist")
    with zipfile.ZipFile(the_one(user.folder / "dist", WHEEL)) as wheel:
        assert "epforge_acme/epforge_acme.dll" in wheel.namelist()
        assert any("/licenses/winpthreads/" in name for name in wheel.namelist())


def test_a_windows_release_keeps_the_exports_of_any_earlier_one(user):
    folder = start_in_an_empty_folder(user, "custom-ops")
    run_long(user, *EPFORGE, "package", "--out", "linux").ok()
    epforge(user, "package", "acme", "--previous", "linux", "--out", "first").ok()
    # This name comes first, and so moves the other's ordinal.
    with (
        appended(folder / "symbols.txt", "Added"),
        appended(folder / "src/operators.cc", 'extern "C" void Added() {}'),
    ):
        epforge(user, "package", "acme", "--previous", "first", "--out", "second").ok()
    epforge(user, "package", "acme", "--previous", "second").fails(1, "removed", "Added")


def test_without_wine_a_build_is_compiled_only(user):
    start_in_an_empty_folder(user, "custom-ops")
    report = epforge(user, "build", "acme", "--json", PATH=only_shell_tools(user)).ok().json()
    entry = report["providers"]["acme"]
    assert (report["status"], entry["smoke"]["status"]) == ("built", "compiled only")
    assert "Wine was not found" in entry["smoke"]["message"]
    assert entry["library"].endswith("lib/epforge_acme.dll")
    assert entry["exports"] == ["RegisterCustomOps"]

    entry = epforge(user, "build", "acme", "--json").ok().json()["providers"]["acme"]
    assert entry["smoke"]["status"] == "passed"
    assert "under Wine" in entry["runtime"]["description"]


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        ("y[0] = 7;", "wrong numbers"),
        ("__builtin_trap();", "while running"),
        ("for (volatile bool waits = true; waits;);", "timed out"),
    ],
)
def test_a_fault_under_wine_fails_the_build(user, fault, words):
    source = start_in_an_empty_folder(user, "custom-ops") / "src/operators.cc"
    replace(source, "x[i] * x[i] * x[i];", f"x[i] * x[i] * x[i];\n{fault}")
    epforge(user, "build", "acme", "--smoke-timeout", "60").fails(1, words)


def test_the_audit_refuses_a_library_that_needs_mingws_runtime(user):
    folder = start_in_an_empty_folder(user, "custom-ops")
    dynamic = 'set_property(TARGET epforge_acme PROPERTY LINK_OPTIONS "")'
    with appended(folder / "CMakeLists.txt", dynamic):
        epforge(user, "build", "acme").fails(1, "needs MinGW's", "libstdc++-6.dll")


@pytest.fixture(scope="module")
def release_of_xnnpack(new_user):
    def make(clone_name):
        engineer = new_user()
        clone = copy_checkout(engineer.folder / clone_name)
        epforge(engineer, "package", "xnnpack", PYTHONPATH=clone / "src").ok()
        return engineer.folder / "dist"

    return make


@pytest.fixture(scope="module")
def release(release_of_xnnpack):
    return release_of_xnnpack("clone")


@pytest.fixture
def library(release, user):
    shutil.unpack_archive(the_one(release, WHEEL), user.folder / "site", "zip")
    return user.folder / "site/epforge_xnnpack/epforge_xnnpack.dll"


def test_xnnpack_is_tested_and_reproducible(release, release_of_xnnpack):
    assert_passed_under_wine(release)
    assert digests(release_of_xnnpack("另一个 clone")) == digests(release)


def test_the_tarballs_have_the_wheels_library_and_its_symbols(release, library, user):
    with tarfile.open(the_one(release, f"*-{WINDOWS}.tar.gz")) as tarball:
        [name] = (name for name in tarball.getnames() if name.endswith(".dll"))
        assert tarball.extractfile(name).read() == library.read_bytes()
    objdump = pinned_toolchain(WINDOWS).compiler[0].removesuffix("g++") + "objdump"
    build_id = re.search(r"signature (\w+)", user.run(objdump, "-p", library).ok().stdout)[1]
    with tarfile.open(the_one(release, "*-debug.tar.gz")) as debug:
        assert any(n.endswith(f"{build_id[:2]}/{build_id[2:]}.debug") for n in debug.getnames())


def test_no_wide_vector_is_moved_as_if_the_stack_were_aligned(library, user):
    """This also holds the kernels for instruction sets that this processor lacks."""
    objdump = pinned_toolchain(WINDOWS).compiler[0].removesuffix("g++") + "objdump"
    code = user.run(objdump, "--disassemble", "--no-show-raw-insn", library).ok().stdout
    moves = re.findall(r"\tvmov(ap|dqa|up|dqu)\w* (?=.*%[yz]mm).*\(%r[sb]p", code)
    assert set(moves) == {"up", "dqu"}


def test_the_wheel_works_with_chinese_paths_threads_and_large_integers(library, user):
    (user.folder / "模型").mkdir()
    weights = {"save_as_external_data": True, "location": "权重.data"}
    onnx.save(generate("resnet").model, user.folder / "模型/网络.onnx", **weights)
    shutil.copy(Path(__file__).with_name("windows_user.py"), user.folder)
    python = prepare_interpreter(WINDOWS, newest_ort(), Sources(), Progress())
    child = python.running(Child(user.environment))
    variables = dict(child.environment)
    variables["PYTHONPATH"] += f":{library.parents[1]}"
    code = "import runpy; runpy.run_path('windows_user.py')"
    run_long(user, *child.python, "-c", code, **variables).ok()


def test_xnnpack_passes_the_conformance_suite(user):
    epforge(user, "build", "xnnpack").ok()
    printed = epforge(user, "conformance", "xnnpack").ok().stdout
    assert "under Wine" in printed
    assert "com.microsoft:GroupQueryAttention" in printed
    assert re.search(r"xnnpack passed \d+ cases", printed)
