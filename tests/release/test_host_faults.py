"""What can go wrong with --host, against a real sshd. The provider is the tiny one."""

import os
import shutil
import signal
from pathlib import Path

import onnx
import pytest
from orchestrator.support import EPFORGE, appended, script
from release.sshd import ALIAS, USER
from release.support import run_long
from remote.support import ODD, sent, wait_until_empty

pytestmark = pytest.mark.release

HOST = ["--host", ALIAS]
LOST = f"The connection to {ALIAS} was lost while"


@pytest.fixture(scope="module")
def user(new_user, running_server):
    user = running_server.admit(new_user())
    running_server.relay.reset()
    user.build(*HOST).ok()
    return user


def start_smoke(user):
    return user.start(*EPFORGE, "smoke", *user.flags(), *HOST)


def is_tidy(server, cache=None):
    wait_until_empty(server.processes)
    cache = cache or server.cache
    return not [*cache.glob("draft-*"), *cache.glob("desk-*/tmp"), *cache.glob("desk-*/files")]


def forget_files(server):
    wait_until_empty(server.processes)
    for desk in server.cache.glob("desk-*"):
        shutil.rmtree(desk / "kept", ignore_errors=True)


def test_the_host_has_no_python_and_gets_one_folder(server, user):
    tools = "command -v python python3 cc c++ gcc g++ clang; echo $USER"
    assert user.run("ssh", ALIAS, tools).stdout.split() == ["Welcome", USER]
    assert sorted(path.name for path in server.home.iterdir()) == [".bashrc", ".cache"]
    assert sent(user.smoke(*HOST, "--verbose").ok()) == []
    assert server.relay.counts["up"] < 200_000


@pytest.mark.parametrize("destination", ["behind", f"{USER}@rack", f"ssh://{USER}@rack"])
def test_the_users_configuration_applies(server, user, destination):
    assert user.smoke("--host", destination, "--json").ok().json()["host"] == destination


@pytest.mark.parametrize("destination", ["a b", "a'b", 'a"; touch oops; "', "$(touch oops)"])
def test_a_destination_stays_text(server, user, destination):
    """Whether ssh takes such a name depends on its version."""
    done = user.smoke("--host", destination)
    if done.status:
        done.fails(3, f"Cannot reach {destination}: ")
    assert not [*user.folder.rglob("oops"), *server.home.glob("oops")]


@pytest.mark.parametrize("known", ["", "rack {user_key}"])
def test_an_unknown_or_a_changed_host_key_is_refused(server, user, known):
    right = server.known_hosts.read_text()
    wrong = known.format(user_key=(server.folder / "user_key.pub").read_text())
    server.known_hosts.write_text(wrong)
    try:
        user.smoke(*HOST).fails(3, "Host key verification failed")
        assert server.known_hosts.read_text() == wrong
    finally:
        server.known_hosts.write_text(right)


def test_the_target_follows_the_host(server, user):
    other = "x86_64" if os.uname().machine == "aarch64" else "aarch64"
    user.build(*HOST, "--target", other).fails(2, f"{ALIAS} is linux-{os.uname().machine}")


def test_a_cut_while_connecting(server, user):
    server.relay.reset(up=1000)
    user.build(*HOST).fails(3, f"Cannot reach {ALIAS}")


def test_a_cut_or_ctrl_c_while_the_runtime_is_sent(server, user):
    flags, cache = [*HOST, f"--host-dir={ODD}"], server.home / ODD / "epforge/remote"
    server.relay.reset(up=20_000_000)
    user.build(*flags).fails(3, f"{LOST} sending Python")
    assert is_tidy(server, cache)
    assert not list(cache.iterdir())

    server.relay.reset()
    with user.start_build(*flags) as process:
        process.wait_until(lambda: server.relay.counts["up"] > 5_000_000)
        process.signal_group(signal.SIGINT)
        assert process.finish().status == 130
    assert is_tidy(server, cache)
    user.build(*flags).ok()
    assert not list(server.home.glob("oops"))
    shutil.rmtree(server.home / ODD)


def test_a_cut_anywhere_in_a_run_with_a_reproducer(server, user):
    """The cuts step through the bytes of each direction, until the run gets to its end."""
    flags = [*HOST, "--model", "providers/tiny/model.onnx", "--tiny-fault", "wrong"]
    forget_files(server)
    whole = user.smoke(*flags).fails(1, "wrong numbers")
    totals, stages = dict(server.relay.counts), set()
    for way, total in totals.items():
        # The last bytes only say goodbye.
        for limit in {*range(4500, total - 1000, total // 6), 6000, 25000, total - 2500}:
            forget_files(server)
            server.relay.reset(**{way: limit})
            done = user.smoke(*flags)
            if done.status != whole.status or server.relay.counts[way] > limit + 2500:
                done.fails(3, ALIAS)
                stages.add(done.stderr.partition(LOST)[2].partition(".")[0].strip())
            assert is_tidy(server)
    assert {"starting Python", "running a check"} <= stages
    assert [stage for stage in stages if stage.startswith("sending")]
    server.relay.reset()
    user.smoke(*HOST).ok()


def test_a_cut_while_compiling_costs_no_compiling(server, user):
    waiting, go = user.folder / "waiting", user.folder / "go"
    slow = f'touch "{waiting}"; until [ -e "{go}" ]; do sleep 0.1; done; exec "$@"'
    flags = [*HOST, "--launcher", script(user.folder / "slow", slow)]
    edition = user.edit()
    with user.start_build(*flags) as process:
        process.wait_until(waiting.exists)
        server.relay.cut()
        go.touch()
        process.finish().fails(3, LOST)
    assert user.report()["status"] == "failed"
    assert edition in user.library.read_bytes()
    assert sent(user.build(*flags, "--verbose").ok()) == [user.library.name]
    assert user.compiled() == set()


@pytest.mark.parametrize("ending", ["cut", "silence", "ctrl-c", "kill"])
def test_a_run_that_hangs_in_the_library_is_ended(server, user, ending):
    with server.gate_closed() as reached, start_smoke(user) as process:
        process.wait_until(reached)
        if ending == "cut":
            server.relay.cut()
        elif ending == "silence":
            server.relay.is_silent = True
        else:
            process.signal_group(signal.SIGINT if ending == "ctrl-c" else signal.SIGKILL)
        done = process.finish()
        # sshd's own process stays until it learns of the loss.
        wait_until_empty(lambda: [each for each in server.processes() if b"sshd" not in each])
        server.relay.cut()
    if ending == "ctrl-c":
        assert (done.status, done.stderr.splitlines()[-1]) == (130, "epforge: interrupted")
    elif ending != "kill":
        done.fails(3, f"{LOST} running a check")
    assert is_tidy(server)


def test_a_daemon_of_the_vendors_is_ended_too(server, user):
    daemon = """
import subprocess, sys
if "epforge/remote" in __file__:
    subprocess.Popen([sys.executable, "-c", "import time;time.sleep(999)"], start_new_session=True)
"""
    with appended(user.provider / "sdk.py", daemon):
        user.smoke(*HOST).ok()
    assert is_tidy(server)


def test_two_runs_do_not_share_a_library(server, user):
    with server.gate_closed() as reached, start_smoke(user) as first:
        first.wait_until(reached)
        flags = ["--model", "providers/tiny/model.onnx", "--tiny-fault", "refuse"]
        other = user.folder / "other tree"
        shutil.copytree(user.tree, other)
        user.smoke(*HOST, *flags, "--build-dir", other).fails(1, "fell back")
        assert len(list(server.cache.glob("desk-*/files"))) == 1
        assert len(list(server.cache.glob("desk-*"))) == 2
        (server.folder / "closed").rename(server.folder / "open")
        first.finish().ok()
        (server.folder / "open").rename(server.folder / "closed")


def test_a_full_disk_at_each_stage(server, user):
    flags = [*HOST, "--host-dir", server.folder / "disk"]
    full = f"The disk of {ALIAS} became full while"
    with server.disk_with(10) as disk:
        user.build(*flags).fails(3, f"{full} sending Python", "--host-dir")
        assert is_tidy(server, disk / "epforge/remote")
    user.build(*flags).ok()

    (user.provider / "large.bin").write_bytes(os.urandom(30_000_000))
    with server.disk_with(10):
        user.build(*flags).fails(3, f"{full} sending large.bin")
    (user.provider / "large.bin").unlink()
    for megabytes in (0, 0.1):
        with server.disk_with(megabytes):
            user.build(*flags).fails(3, full)
    assert is_tidy(server, disk / "epforge/remote")
    user.build(*flags).ok()


def test_a_file_that_was_removed_here_is_missed_there_too(server, user):
    folder = user.folder / ODD
    folder.mkdir()
    external = {"save_as_external_data": True, "location": "权 重", "size_threshold": 0}
    onnx.save(onnx.load(user.provider / "model.onnx"), folder / "m.onnx", **external)
    flags = [*HOST, f"--model={ODD}/m.onnx", "--no-optimize"]
    user.smoke(*flags, "--tiny-fault", "refuse").fails(1, "fell back to the CPU")

    (folder / "权 重").unlink()
    done = user.smoke(*flags).fails(2, f"{folder}/权 重", "is missing")
    assert "epforge/remote" not in done.stderr


def test_damaged_files_there_are_sent_again(server, user):
    next(server.cache.glob("runtime-*/lib/*/site-packages/onnx/checker.py")).unlink()
    library = user.library.read_bytes()
    kept = [path for path in server.cache.glob("desk-0/kept/*") if path.read_bytes() == library]
    assert kept
    for path in kept:
        path.write_bytes(bytes(len(library)))
    done = user.smoke(*HOST, "--verbose").ok()
    assert "Sending Python" in done.stderr
    assert sent(done) == [user.library.name]


def test_another_users_folder_is_not_run(server, user):
    (folder := Path(server.folder, "shared/epforge/remote")).mkdir(parents=True)
    folder.chmod(0o777)
    user.smoke(*HOST, "--host-dir", server.folder / "shared").fails(3, "belongs to another user")


def test_a_bundle_supplies_what_is_sent(server, user):
    fetch = ["fetch", "--providers", "tiny", "--out", "bundle", "--with-python"]
    run_long(user, *EPFORGE, *fetch).ok()
    closed = {"EPFORGE_CACHE_DIR": user.folder / "empty cache", "PIP_NO_INDEX": "1"}
    flags = [*HOST, "--offline", "bundle", "--conda-channel", "bundle/wheels"]
    assert "Sending Python" in user.smoke(*flags, **closed).ok().stderr
