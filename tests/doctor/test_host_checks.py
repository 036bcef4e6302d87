"""The checks that every provider shares, on real tools and on damaged ones."""

import shlex
import sys
import sysconfig

import pytest

from epforge.build.doctor import python
from epforge.build.doctor.python import check_onnxruntime
from epforge.build.doctor.tools import check_cmake, check_compiler, check_ninja
from epforge.sdk.toolchain import find_compiler

COMPILER = shlex.join(find_compiler())


def script(path, body):
    path.write_text(f"#!/bin/sh\n{body}\n", encoding="utf-8")
    path.chmod(0o755)
    return path


def assert_failed(check, cause, remedy):
    assert check.status == "failed"
    assert cause in check.detail
    assert remedy in check.remedy


@pytest.fixture
def bare_path(tmp_path, monkeypatch):
    """The only folder with programs, and it starts empty."""
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("CXX", raising=False)
    monkeypatch.setattr(sysconfig, "get_path", lambda name: str(tmp_path))
    monkeypatch.setitem(sys.modules, "cmake", None)
    return tmp_path


@pytest.mark.parametrize("check", [check_compiler, check_cmake, check_ninja, check_onnxruntime])
def test_the_tools_that_run_these_tests_pass(check):
    assert check().status == "ok"


@pytest.mark.parametrize("check", [check_compiler, check_cmake, check_ninja])
def test_a_missing_tool(bare_path, check):
    assert_failed(check(), "found", " install ")


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("printf '#define __GNUC%s %s\\n' __ 7 _MINOR__ 3 _PATCHLEVEL__ 0", "7.3.0"),
        (f'exec {COMPILER} -nostdinc++ "$@"', "filesystem"),
        (f'exec {COMPILER} -nodefaultlibs "$@"', "cannot build"),
        ("exit 0", "neither GCC nor Clang"),
    ],
    ids=["too old", "no headers", "no library", "no compiler"],
)
def test_a_compiler_that_cannot_do_the_job(tmp_path, monkeypatch, body, cause):
    monkeypatch.setenv("CXX", shlex.quote(str(script(tmp_path / "c++", body))))
    assert_failed(check_compiler(), cause, "CXX")


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("echo cmake version 3.9.6", "3.25"),
        ("echo 'No module named cmake' >&2; exit 1", "No module named cmake"),
    ],
)
def test_an_old_or_broken_cmake(bare_path, body, cause):
    script(bare_path / "cmake", body)
    assert_failed(check_cmake(), cause, "pip install")


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("__version__ = '1.9.0'", "older than 1.24.4"),
        ("raise ImportError('built for another NumPy')", "built for another NumPy"),
        ("import os; os.kill(os.getpid(), 9)", "cannot be imported"),
        ("import time; time.sleep(60)", "timed out"),
    ],
)
def test_an_unusable_onnxruntime(tmp_path, monkeypatch, source, cause):
    (tmp_path / "onnxruntime.py").write_text(source)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    if cause == "timed out":
        monkeypatch.setattr(python, "TIMEOUT_SECONDS", 0.2)
    assert_failed(check_onnxruntime(), cause, "pip install")


def test_two_wheels_of_onnxruntime_are_a_warning(tmp_path, monkeypatch):
    info = tmp_path / "onnxruntime_other-1.0.dist-info"
    info.mkdir()
    (info / "METADATA").write_text("Name: onnxruntime-other\nVersion: 1.0\n")
    (info / "top_level.txt").write_text("onnxruntime\n")
    monkeypatch.syspath_prepend(tmp_path)
    check = check_onnxruntime()
    assert check.status == "warning"
    assert "pip uninstall onnxruntime onnxruntime-other" in check.remedy
