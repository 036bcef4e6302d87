"""However a function ends in a child process, the parent learns how, and keeps its answers."""

import atexit
import os
import sys
import time

import pytest

from epforge.base.child import Child, ChildError, announce, probe
from epforge.base.errors import UsageError


class OwnError(UsageError):
    def __init__(self):
        super().__init__("It is wrong.", "Mend it.")


def count_and_end(ending):
    yield 1
    announce("counting")
    yield 2
    if ending == "own":
        raise OwnError
    if ending == "crash":
        os.abort()
    if ending == "exit":
        os._exit(0)
    if ending == "bug":
        raise KeyError("x")


def name_of_module(name):
    return __import__(name).__name__


def crash_at_exit():
    atexit.register(os.abort)
    return "answer"


def hang():
    time.sleep(600)


@pytest.fixture(autouse=True)
def _keep_core_files_out_of_the_checkout(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    ("ending", "kind", "message"),
    [
        ("well", type(None), "None"),
        ("own", UsageError, "It is wrong."),
        ("crash", ChildError, "crashed (Aborted) while counting"),
        ("exit", ChildError, "exited with status 0 while counting"),
        ("bug", ChildError, "failed while counting: KeyError: 'x'"),
    ],
)
def test_what_was_yielded_outlives_any_ending(ending, kind, message):
    reply = Child().call(count_and_end, ending)
    assert (reply.answers, type(reply.error), str(reply.error)) == ([1, 2], kind, message)
    assert ("Traceback" in reply.log) == (ending in ("own", "bug"))


def test_a_crash_at_exit_fails_a_call_and_not_a_probe():
    with pytest.raises(ChildError, match="while shutting down"):
        Child().call(crash_at_exit).result()
    assert probe(crash_at_exit) == "answer"


def test_a_probe_imports_what_its_caller_could(tmp_path):
    (tmp_path / "vendor_bindings.py").write_text("")
    environment = os.environ | {"PYTHONPATH": str(tmp_path)}
    assert probe(name_of_module, "vendor_bindings", environment=environment) == "vendor_bindings"


def test_a_hang_is_cut_short():
    with pytest.raises(ChildError, match=r"timed out after 0\.1 s"):
        probe(hang, timeout=0.1)


def test_the_child_runs_this_epforge(tmp_path):
    (tmp_path / "epforge.py").write_text("raise SystemExit('This is another epforge.')")
    child = Child(os.environ | {"PYTHONPATH": str(tmp_path)}, python=(sys.executable, "-S"))
    assert child.call("epforge.base.text:plural", 2, "node").result() == "2 nodes"
