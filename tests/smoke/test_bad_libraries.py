"""Whatever a library does to the process that loads it, smoke ends with a short message."""

import dataclasses
import json
import os
import subprocess
import sys
import time
from pathlib import Path

import pytest

from epforge.base.errors import UsageError
from epforge.sdk import Runtime
from epforge.verify.result import ModelResult, SmokeResult
from epforge.verify.smoke import run_smoke


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    path = tmp_path_factory.mktemp("库 with spaces") / "libmisbehaving.so"
    source = Path(__file__).with_name("misbehaving.cc")
    compiler = os.environ.get("CXX", "c++")
    subprocess.run([compiler, "-shared", "-fPIC", source, "-o", path], check=True)
    return path


def smoke(library, how, kind="emulated", **arguments):
    runtime = Runtime(kind, "no accelerator", {"MISBEHAVE": how})
    arguments.setdefault("models", ["matmul"])
    return run_smoke(library=library, provider_name="Bad", runtime=runtime, **arguments)


@pytest.mark.parametrize(
    ("how", "message"),
    [
        ("crash", "crashed (Segmentation fault) while loading the library"),
        ("abort", "crashed (Aborted) while loading the library: the driver \ufffd gave up"),
        ("exit", "exited with status 0 while loading the library"),
        ("not at all", "Bad offers no device"),
    ],
)
def test_a_bad_library_fails(library, how, message):
    result = smoke(library, how)
    assert (result.status, result.ran_on, result.message) == ("failed", "none", message)


def test_a_hang_is_cut_short(library):
    result = smoke(library, "hang", timeout=2)
    assert result.status == "failed"
    assert result.message.startswith("timed out after 2 s while ")


def test_with_nothing_to_run_on_it_is_compiled_only(library):
    result = smoke(library, "not at all", kind="none")
    assert (result.status, result.ran_on) == ("compiled only", "none")
    assert result.message == "no accelerator"


def test_a_crash_at_exit_overrules_the_result(library):
    result = smoke(library, "crash at exit", kind="none")
    assert (result.status, result.message) == (
        "failed",
        "crashed (Segmentation fault) while shutting down",
    )


def test_a_file_that_is_no_library_fails_even_with_nothing_to_run_on(tmp_path):
    library, log = tmp_path / "libtext.so", tmp_path / "build.log"
    library.write_text("not a library")
    log.write_text("compiled\n")
    result = smoke(library, "", kind="none", log=log)
    assert result.status == "failed"
    assert result.message.startswith("the library did not load")
    assert "libtext.so" in result.message
    assert log.read_text().startswith("compiled\n")
    assert "Traceback" in log.read_text()


def test_the_child_dies_with_its_parent(library, tmp_path):
    pid_file = tmp_path / "pid"
    program = (
        "import pathlib, sys; from epforge.sdk import Runtime;"
        "from epforge.verify.smoke import run_smoke;"
        "run_smoke(library=pathlib.Path(sys.argv[1]), provider_name='Bad', models=['matmul'],"
        "runtime=Runtime('emulated', ''), timeout=60)"
    )
    settings = {"MISBEHAVE": "hang", "PID_FILE": str(pid_file), "TMPDIR": str(tmp_path)}
    with subprocess.Popen(
        [sys.executable, "-c", program, library], env=os.environ | settings
    ) as parent:
        while not (pid_file.exists() and pid_file.read_text()):
            assert parent.poll() is None
            time.sleep(0.05)
        child = Path("/proc", pid_file.read_text().strip(), "stat")
        assert is_running(child)
        parent.kill()
    deadline = time.monotonic() + 30
    while is_running(child):
        assert time.monotonic() < deadline, "the child outlived its parent"
        time.sleep(0.05)


def is_running(stat):
    try:
        return stat.read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False


@pytest.mark.parametrize(("models", "hint"), [(["resnt"], "Did you mean resnet?"), ([], "vgg")])
def test_bad_model_names_are_bad_usage(library, models, hint):
    with pytest.raises(UsageError) as caught:
        smoke(library, "crash", models=models)
    assert hint in caught.value.hint


def test_a_result_survives_json():
    model = ModelResult("vgg", False, 3, 1, None, 1e-3, "why")
    result = SmokeResult("failed", "emulated", "chip", "1.24.4", "vgg: why", (model,))
    assert SmokeResult.from_dict(json.loads(json.dumps(dataclasses.asdict(result)))) == result


def test_the_parent_loads_nothing_heavy():
    program = "import sys, epforge.verify.smoke; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert "epforge.verify.smoke" in modules
    assert not {"numpy", "onnx", "onnxruntime"} & set(modules)
