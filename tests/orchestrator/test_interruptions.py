"""After Ctrl-C or a kill at any stage the next run succeeds, and runs in one tree take turns.

A gate holds the build at a chosen stage, so nothing depends on timing.
"""

import signal

import pytest
from orchestrator.support import EPFORGE, script

# At the gate it has written half of its output, as a compiler or a linker that is stopped has.
COMPILER = r"""
for word; do [ "$previous" = -o ] && output=$word; previous=$word; done
if [ -n "$STOP_AT" ] && case "$output" in *"$STOP_AT"*) true;; *) false;; esac; then
  echo half > "$output"
  touch "$REACHED"
  while [ -e "$CLOSED" ]; do sleep 0.02; done
  [ -z "$GIVE_UP" ] || exit 1
fi
exec c++ "$@"
"""

# Each is known by its output, because a compiler cache changes the order of the arguments.
STAGES = {"configure": "CMakeCXXCompilerABI", "compile": "edition.cc.o", "link": "tiny.so"}

STOPS = {
    "Ctrl-C": (lambda process: process.signal_group(signal.SIGINT), 130),
    "terminate": (lambda process: process.popen.terminate(), 143),
    "kill the group": (lambda process: process.signal_group(signal.SIGKILL), -signal.SIGKILL),
    "kill epforge alone": (lambda process: process.popen.kill(), -signal.SIGKILL),
}


class Gate:
    def __init__(self, folder):
        self.closed, self.reached = folder / "closed", folder / "reached"
        self.closed.touch()

    def at(self, stage, give_up=False):
        """The variables that make a build wait here."""
        if stage == "smoke":
            return {"TINY_GATE_CLOSED": self.closed, "TINY_GATE_REACHED": self.reached}
        variables = {"STOP_AT": STAGES[stage], "CLOSED": self.closed, "REACHED": self.reached}
        return variables | {"GIVE_UP": "1" if give_up else ""}

    def open(self):
        self.closed.unlink(missing_ok=True)


@pytest.fixture
def gate(tmp_path):
    gate = Gate(tmp_path)
    yield gate
    gate.open()


def with_gated_compiler(workspace):
    workspace.environment["CXX"] = str(script(workspace.folder / "gated-c++", COMPILER))
    return workspace


@pytest.fixture(scope="module")
def shared_workspace(new_workspace):
    return with_gated_compiler(new_workspace())


@pytest.mark.parametrize("how", STOPS)
@pytest.mark.parametrize("stage", [*STAGES, "smoke"])
def test_the_next_run_succeeds(built, gate, stage, how):
    stop, status = STOPS[how]
    edition = built.edit()
    if stage == "configure":
        (built.tree / "CMakeCache.txt").unlink()
    with built.start_build(**gate.at(stage, give_up=True)) as process:
        process.wait_until(gate.reached.exists)
        stop(process)
        done = process.finish()
    assert done.status == status
    assert "Traceback" not in done.stderr
    assert not (built.tree / "report.json").exists()

    gate.open()
    done = built.build(*([] if stage == "smoke" else ["--no-smoke"])).ok()
    assert "reused" not in done.stdout
    assert edition in built.library.read_bytes()
    assert "plugin.cc" not in built.compiled(), "finished work is kept"


@pytest.mark.parametrize("stage", ["configure", "link"])
def test_a_first_build_can_be_killed(workspace, gate, stage):
    with with_gated_compiler(workspace).start_build(**gate.at(stage, give_up=True)) as process:
        process.wait_until(gate.reached.exists)
        process.signal_group(signal.SIGKILL)
    gate.open()
    workspace.build("--no-smoke").ok()


def test_a_compiler_that_outlives_a_kill_is_waited_for(built, gate):
    built.edit()
    with built.start_build(**gate.at("compile")) as process:
        process.wait_until(gate.reached.exists)
        process.signal_group(signal.SIGKILL)
    edition = built.edit()
    with built.start_build("--no-smoke") as process:
        process.wait_for("Waiting for the compilers")
        gate.open()
        process.finish().ok()
    assert edition in built.library.read_bytes()


def test_two_builds_in_one_tree_take_turns(built, gate):
    built.edit()
    with built.start_build(**gate.at("link")) as first:
        first.wait_until(gate.reached.exists)
        with built.start_build() as second:
            second.wait_for("Waiting for another epforge")
            gate.open()
            assert "reused" not in first.finish().ok().stdout
            assert "passed (reused)" in second.finish().ok().stdout


def test_ctrl_c_while_waiting_leaves_the_other_build_alone(built, gate):
    built.edit()
    with built.start_build("--no-smoke", **gate.at("link")) as first:
        first.wait_until(gate.reached.exists)
        with built.start_build() as second:
            second.wait_for("Waiting for another epforge")
            second.signal_group(signal.SIGINT)
            assert second.finish().status == 130
        gate.open()
        first.finish().ok()
    assert built.compiled() == {"edition.cc"}


def test_two_first_builds_at_once(workspace):
    with workspace.start_build("--no-smoke") as one, workspace.start_build("--no-smoke") as other:
        results = [one.finish().ok(), other.finish().ok()]
    assert sum("Configuring" in done.stderr for done in results) == 1


def test_clean_waits_for_a_build(built, gate):
    built.edit()
    with built.start_build("--no-smoke", **gate.at("link")) as build:
        build.wait_until(gate.reached.exists)
        with built.start(*EPFORGE, "clean", "--build-dir", built.tree) as clean:
            clean.wait_for("Waiting for another epforge")
            gate.open()
            build.finish().ok()
            clean.finish().ok()
    assert not built.tree.exists()


def test_a_file_that_was_saved_during_a_build_is_still_the_users(built, gate):
    built.edit()
    theirs = [built.tree / "notes.txt", built.tree / "models/mine.onnx"]
    with built.start_build("--no-smoke", **gate.at("link")) as build:
        build.wait_until(gate.reached.exists)
        for path in theirs:
            path.parent.mkdir(exist_ok=True)
            path.write_text("the user's")
        gate.open()
        build.finish().ok()
    built.epforge("clean", "--build-dir", built.tree).ok()
    assert [path.read_text() for path in theirs] == ["the user's"] * 2
    assert not (built.tree / "lib").exists()
