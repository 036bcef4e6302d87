"""--host through a stand-in for ssh, which starts a shell here. tests/release has a real sshd."""

import os
import shlex
import signal
import sys

import pytest
from orchestrator.support import EPFORGE, script
from remote.support import ODD, processes_with, sent, wait_until_empty

from epforge.base.locations import host_platform
from epforge.fetch.sources import Sources
from epforge.runtime.ssh.agent import CONTENTS
from epforge.runtime.ssh.payload import find_payload
from epforge.sdk.toolchain import find_compiler

HOST = ["--host", f"me@{ODD}", f"--host-dir={ODD}"]
# The pinned compiler is a download.
COMPILER = ["-D", f"CMAKE_CXX_COMPILER={';'.join(find_compiler())}"]


@pytest.fixture(scope="module")
def user(new_workspace):
    """Its host has a runtime already, which is this very Python."""
    user = new_workspace()
    user.home = user.folder.with_name("far home")
    user.there = user.home / ODD / "epforge/remote"
    runtime = user.there / find_payload(host_platform(), Sources()).name
    (runtime / "bin").mkdir(parents=True)
    (runtime / CONTENTS).write_text("{}")
    script(runtime / "bin/python3", f'exec {shlex.quote(sys.executable)} "$@"')
    (user.folder / "bin").mkdir()
    script(
        user.folder / "bin/ssh",
        f"""cd {shlex.quote(str(user.home))} && printf '%s\\n' "$@" > words
        printf 'A start-up file says hello, and ends no line'
        for last; do :; done
        exec env -i "PATH=$PATH" "HOME=$PWD" TINY_GATE_CLOSED="$PWD/closed" \\
            TINY_GATE_REACHED="$PWD/reached" sh -c "$last" """,
    )
    user.environment["PATH"] = f"{user.folder / 'bin'}:{os.environ['PATH']}"
    user.build(*HOST, *COMPILER).ok()
    return user


def test_a_build_is_proved_there_and_the_next_sends_only_the_library(user):
    user.edit()
    done = user.build(*HOST, *COMPILER, "--verbose", "--json").ok()
    assert sent(done) == ["libepforge_tiny.so"]
    report = done.json()
    assert (report["host"], report["status"]) == (HOST[1], "passed")
    model = report["providers"]["tiny"]["runtime"]["environment"]["TINY_MODEL"]
    assert model.startswith(str(user.there))

    *options, dashes, destination, command = (user.home / "words").read_text().splitlines()
    assert (dashes, destination, command) == ("--", HOST[1], "exec /bin/sh")
    assert not [each for each in options if "key" in each.lower() or "known" in each.lower()]
    assert not list(user.folder.parent.rglob("oops"))


def test_nothing_runs_on_there_after_ctrl_c(user):
    (user.home / "reached").unlink(missing_ok=True)
    (user.home / "closed").touch()
    with user.start(*EPFORGE, "smoke", *user.flags(), *HOST) as process:
        process.wait_until((user.home / "reached").exists)
        process.popen.send_signal(signal.SIGINT)
        done = process.finish()
    wait_until_empty(lambda: processes_with(user.home))
    (user.home / "closed").unlink()
    assert (done.status, done.stderr.splitlines()[-1]) == (130, "epforge: interrupted")
    assert not list(user.there.glob("desk-*/tmp"))


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--host=-oProxyCommand=touch oops"], "is not a destination"),
        (["--host", " "], "is empty"),
        (["--host", "a\nb"], "is not a destination"),
        (["--host-dir", "there"], "needs --host"),
        (["--host", "atlas", "--sanitize", "address"], "--sanitize needs"),
    ],
)
def test_flags_that_cannot_work_start_no_ssh(user, flags, words):
    (user.home / "words").unlink(missing_ok=True)
    user.build(*flags).fails(2, words)
    assert not (user.home / "words").exists()


@pytest.mark.parametrize(
    ("behaviour", "words"),
    [
        ("echo 'Permission denied (publickey).' >&2; exit 255", "Cannot reach atlas: Permission"),
        ("echo epforge-host:Darwin arm64; cat >/dev/null", "atlas is Darwin arm64"),
    ],
)
def test_a_host_that_cannot_serve_is_named(user, tmp_path, behaviour, words):
    script(tmp_path / "ssh", behaviour)
    user.build("--host", "atlas", PATH=f"{tmp_path}:{os.environ['PATH']}").fails(3, words)
