"""Which SDK and which architectures a build takes, and what `doctor` says of them."""

import argparse

import pytest
from cuda.support import LIBRARY_PATH
from hypothesis import given, settings
from hypothesis import strategies as st

from epforge.base.errors import HostError, UsageError
from epforge.build.providers import discover, select
from providers.cuda import sdk
from providers.cuda.toolkit.architectures import choose_architectures, parse_architectures
from providers.cuda.toolkit.discovery import select_sdk


def downloads(host, *flags):
    return [each.part for each in select_sdk(host.options(*flags)).downloads]


def test_cuda_is_selected_only_when_asked_for():
    def names(words):
        return [provider.name for provider in select(discover(), words, "linux-x86_64")]

    assert "cuda" not in names(None)
    assert "cuda" in names(["all"])


def test_a_bare_host_gets_wheels_and_finding_them_downloads_nothing(host, tmp_path):
    found = sdk.find_sdk(host.options())
    assert (found.kind, found.needs) == ("wheels", "8 of NVIDIA's wheels (1171 MB)")
    sdk.diagnose(host.options())
    assert not (tmp_path / "cache").exists()


def test_only_what_the_system_lacks_is_downloaded(host):
    host.add_toolkit(host.system, cublas=False)
    assert downloads(host) == ["cublas", "cudnn"]
    host.add_toolkit(host.system)
    assert downloads(host) == ["cudnn"]
    host.add_cudnn(host.usr, below="x86_64-linux-gnu")
    assert downloads(host) == []
    assert sdk.find_sdk(host.options()).version == "13.2+cudnn9.8.0"
    assert downloads(host, "--cuda-sdk", "Wheels") == ["toolkit", "cublas", "cudnn"]


def test_a_flag_outranks_a_variable_which_outranks_the_path(host, monkeypatch):
    homes = [host.add_toolkit(host.folder / name) for name in ("flag", "variable", "path")]
    host.add_toolkit(host.system)
    assert sdk.find_sdk(host.options()).home == host.system
    monkeypatch.setenv("PATH", str(homes[2] / "bin"))
    assert sdk.find_sdk(host.options()).home == homes[2]
    monkeypatch.setenv("CUDA_HOME", f"{homes[1]}/ ")
    assert sdk.find_sdk(host.options()).home == homes[1]
    assert sdk.find_sdk(host.options("--cuda-home", homes[0])).home == homes[0]

    for home in homes:
        host.add_cudnn(home)
    monkeypatch.setenv("CUDNN_HOME", str(homes[2]))
    assert select_sdk(host.options()).cudnn.home == homes[2]
    assert select_sdk(host.options("--cudnn-home", homes[0])).cudnn.home == homes[0]


@pytest.mark.parametrize("major", [11, 12])
def test_a_system_toolkit_that_cannot_be_completed_is_passed_over(host, major):
    host.add_toolkit(host.system, major)
    assert sdk.find_sdk(host.options()).kind == "wheels"
    [note] = (c for c in sdk.diagnose(host.options()) if c.name == "Installed toolkit")
    assert f"has CUDA {major}.2" in note.detail
    with pytest.raises(HostError, match=f"has CUDA {major}.2"):
        sdk.find_sdk(host.options("--cuda-sdk", "toolkit"))


def test_cuda_12_is_used_with_a_cudnn_of_its_own(host):
    host.add_cudnn(host.add_toolkit(host.system, 12))
    assert sdk.find_sdk(host.options()).cmake_defines["EPFORGE_CUDA_MAJOR"] == "12"
    [check] = (check for check in sdk.diagnose(host.options()) if check.name == "cuDNN")
    assert check.status == "failed"
    assert "is for CUDA 13, and the toolkit is 12.2" in check.detail


@pytest.mark.parametrize(
    ("flag", "prepare", "words"),
    [
        ("--cuda-home", lambda host, home: None, "is not a folder"),
        ("--cuda-home", lambda host, home: host.add_cudnn(home), "has no bin/nvcc"),
        ("--cuda-home", lambda host, home: host.add_toolkit(home, 11), "has CUDA 11.2"),
        ("--cuda-home", lambda host, home: host.add_toolkit(home, 12), "--cudnn-home can name"),
        ("--cudnn-home", lambda host, home: host.add_cudnn(home, 8), "has cuDNN 8.8.0"),
        ("--cudnn-home", lambda host, home: host.add_toolkit(home), "cudnn_version.h"),
    ],
)
def test_a_named_folder_must_be_right(host, flag, prepare, words):
    host.add_cudnn(host.add_toolkit(host.system))
    prepare(host, host.folder / "named")
    options = host.options(flag, host.folder / "named")
    with pytest.raises(UsageError, match=f"{flag} names .*{words}"):
        sdk.find_sdk(options)
    assert sdk.diagnose(options)[0].status == "failed"


@pytest.mark.parametrize("text", ["80,120", "12.0 8.0", " SM_80;sm120, 80,"])
def test_architectures_in_any_spelling(text):
    assert parse_architectures(text) == "80,120"


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.text("0189.,; sm_a-\n٨", max_size=8))
def test_any_text_is_architectures_or_refused(text):
    try:
        parsed = parse_architectures(text)
    except argparse.ArgumentTypeError:
        return
    assert all(10 <= int(word) <= 999 for word in parsed.split(","))
    assert parse_architectures(parsed) == parsed


def test_the_default_architecture_is_this_hosts(host):
    nvcc, default = host.add_toolkit(host.system) / "bin/nvcc", [75, 80, 90, 100, 120]
    for arch, expected in [(0, default), (86, [86]), (61, default), (130, default)]:
        host.set_gpus(arch)
        assert choose_architectures(None, nvcc, portable=False) == expected
    host.set_gpus(86)
    assert choose_architectures(None, nvcc, portable=True) == default
    assert choose_architectures("75,90", nvcc, portable=False) == [75, 90]
    with pytest.raises(UsageError, match="--cuda-arch has 61"):
        choose_architectures("61,90", nvcc, portable=False)


@pytest.mark.parametrize(
    ("arch", "cuda", "words"),
    [(0, 13000, "CUDA_ERROR_NO_DEVICE"), (-1, 13000, "crashed"), (86, 12040, "serves CUDA 12.4")],
)
def test_a_driver_that_cannot_run_it(host, tmp_path, arch, cuda, words):
    host.set_gpus(arch, cuda)
    runtime = sdk.find_runtime(host.options(), sdk.find_sdk(host.options()), tmp_path)
    assert runtime.kind == "none"
    assert runtime.description.startswith("no GPU")
    for required, status in [(False, "warning"), (True, "failed")]:
        check = sdk.diagnose(host.options(require_device=required))[-1]
        assert (check.name, check.status) == ("Driver", status)
        assert words in check.detail
        assert check.remedy


def test_a_host_that_has_everything(host, tmp_path, monkeypatch):
    monkeypatch.setenv(LIBRARY_PATH, "/mine")
    host.add_cudnn(host.add_toolkit(host.system))
    host.set_gpus(86)
    checks = sdk.diagnose(host.options(require_device=True))
    assert [check.name for check in checks] == ["CUDA toolkit", "cuBLAS", "cuDNN", "Driver", "GPUs"]
    assert {check.status for check in checks} == {"ok"}
    runtime = sdk.find_runtime(host.options(), sdk.find_sdk(host.options()), tmp_path)
    assert (runtime.kind, runtime.description) == ("hardware", "2 x Fake GPU (sm_86), CUDA 13.0")
    assert runtime.environment[LIBRARY_PATH].startswith(f"/mine:{host.system}/lib64:")
    # With --host, the files arrive in the tree only after this answer.
    searched = runtime.environment[LIBRARY_PATH].split(":")
    assert searched[-2:] == [f"{tmp_path}/nvidia/{name}/lib" for name in ("cu13", "cudnn")]
    host.set_gpus(70)
    assert sdk.diagnose(host.options(require_device=True))[-1].status == "failed"
