"""Machines share compiled objects through a real Redis, wherever their clones are."""

import re
import socket

import pytest
from orchestrator.support import copy_checkout, needs
from release.support import run_long

from epforge.sdk.toolchain import find_ninja

pytestmark = pytest.mark.release


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@pytest.fixture
def redis(user):
    port = free_port()
    command = ["redis-server", "--bind", "127.0.0.1", "--port", str(port), "--save", ""]
    with user.start(*command, "--logfile", "/dev/stderr") as server:
        server.wait_for("Ready to accept")
        yield f"redis://127.0.0.1:{port}"


def build_on_new_machine(machine, clone_name, *flags, **variables):
    """Returns how many objects the build needed."""
    clone = copy_checkout(machine.folder / clone_name)
    machine.folder = clone
    machine.environment["EPFORGE_CACHE_DIR"] = str(clone.parent / "downloads")
    command = [clone / "nox", "-s", "build", "--", "--providers", "cann", "--json", *flags]
    assert run_long(machine, *command, **variables).ok().json()["status"] == "passed"
    [log] = clone.glob("build/*/build.log")
    # A cached object that depended on the other clone's files would miss edits of this one's.
    dependencies = machine.run(find_ninja(), "-C", log.parent, "-t", "deps").ok().stdout
    assert set(re.findall(r"^ +(/.*)/providers/", dependencies, re.M)) <= {str(clone)}
    return log.read_text(encoding="utf-8").count("Building CXX object")


@needs("ccache")
@needs("redis-server")
# Debug information has paths, and the pinned compiler lies in each machine's own download cache.
@pytest.mark.parametrize("flags", ["--config Release", "--config Debug --pinned-compiler"])
def test_a_second_clone_compiles_almost_nothing(new_user, redis, flags):
    rates = []
    for name in ("first", "第二 个/clone"):
        machine = new_user()
        cache = {"CCACHE_DIR": machine.folder / "ccache", "CCACHE_REMOTE_STORAGE": redis}
        objects = build_on_new_machine(machine, name, *flags.split(), **cache)
        text = machine.run("ccache", "--print-stats", **cache).ok().stdout
        counts = {key: int(count) for key, count in re.findall(r"^(\w+)\t(\d+)$", text, re.M)}
        assert objects > 50
        rates.append((counts["direct_cache_hit"] + counts["preprocessed_cache_hit"]) / objects)
    print(f"hits: {rates}")
    assert rates[0] == 0
    assert rates[1] >= 0.95


@needs("sccache")
def test_sccache_is_used_when_it_is_named(user):
    cache = {"SCCACHE_DIR": user.folder / "sccache", "SCCACHE_SERVER_PORT": free_port()}
    try:
        for _ in range(2):
            user.build("--launcher", "sccache", **cache).ok()
            user.epforge("clean", "--build-dir", user.tree).ok()
        stats = user.run("sccache", "--show-stats", "--stats-format", "json", **cache).ok().json()
    finally:
        user.run("sccache", "--stop-server", **cache)
    hits, misses = (stats["stats"][key]["counts"] for key in ("cache_hits", "cache_misses"))
    assert hits == misses != {}
