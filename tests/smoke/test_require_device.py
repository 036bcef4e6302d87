"""A test run says when it is emulated. One that certifies hardware cannot emulate or skip."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

TESTS = """
import pytest

def test_passes(provider):
    assert provider.name == "npu"

def test_skips(provider):
    pytest.skip("no model")

@pytest.mark.emulated
def test_on_the_emulator():
    pass
"""


@pytest.fixture
def run_tests(tmp_path):
    shutil.copy(Path(__file__).parents[1] / "conftest.py", tmp_path)
    (tmp_path / "test_inner.py").write_text(TESTS)

    def run(kind, *, require_device):
        environment = {k: v for k, v in os.environ.items() if not k.startswith("EPFORGE_TEST_")}
        if require_device:
            environment["EPFORGE_TEST_REQUIRE_DEVICE"] = "1"
        if kind:
            runtime = {"kind": kind, "description": "chip", "environment": {}}
            entry = {"provider_name": "Npu", "directory": ".", "library": "x", "runtime": runtime}
            report = {"sanitize": "", "providers": {"npu": {"kind": "provider", **entry}}}
            (tmp_path / "report.json").write_text(json.dumps(report))
            environment["EPFORGE_TEST_BUILD_DIR"] = str(tmp_path)
        command = [sys.executable, "-m", "pytest", "--color=no"]
        done = subprocess.run(
            command, cwd=tmp_path, env=environment, capture_output=True, text=True
        )
        return done.returncode, done.stdout + done.stderr

    return run


def test_an_emulated_run_says_so_first_and_last(run_tests):
    status, output = run_tests("emulated", require_device=False)
    assert status == 0
    assert output.count("provider npu is EMULATED (chip)") == 2
    assert "2 passed, 1 skipped" in output


@pytest.mark.parametrize("kind", ["emulated", "none", None])
def test_certifying_needs_hardware(run_tests, kind):
    status, output = run_tests(kind, require_device=True)
    assert status != 0
    assert "A device is required" in output
    assert "passed" not in output


def test_certifying_fails_a_skip_and_leaves_out_the_emulator(run_tests):
    status, output = run_tests("hardware", require_device=True)
    assert status != 0
    assert "may not skip. Skipped: no model" in output
    assert "1 failed, 1 passed, 1 deselected" in output


def test_without_a_build_the_command_is_given(run_tests):
    status, output = run_tests(None, require_device=False)
    assert status != 0
    assert "./nox -s tests" in output
