"""What `package`, `fetch` and the flags for targets and caches refuse, before any download."""

import json
import os
import shlex
import zipfile

import pytest
from orchestrator.support import copy_checkout, replace, script

from epforge import __version__
from epforge.base.locations import host_platform
from epforge.base.resources import default_jobs

GIB = 1 << 30


def package(workspace, *flags, **variables):
    return workspace.epforge("package", *workspace.flags(), *flags, **variables)


@pytest.mark.parametrize("command", ["build", "package", "fetch"])
def test_an_unknown_target_gets_the_nearest(workspace, command):
    out = ["--out", "out"] if command == "fetch" else []
    done = workspace.epforge(command, "--target", "linux-arch64", *out)
    done.fails(2, "Did you mean linux-aarch64?")


def test_a_provider_is_built_only_for_its_platforms(workspace):
    replace(workspace.provider / "provider.toml", ', "linux-aarch64"', "")
    package(workspace, "--target", "x86_64,ARM64").fails(3, "does not support linux-aarch64")
    workspace.build("--target", "x86_64,aarch64").fails(2, "one target")


@pytest.mark.parametrize(
    "files",
    [
        {"mine.whl": ""},
        {"manifest.json": json.dumps({"version": "0.0.1", "artifacts": []})},
        {"manifest.json": json.dumps({"version": __version__, "artifacts": []}), "mine.whl": ""},
    ],
    ids=["foreign", "older-release", "release-and-more"],
)
@pytest.mark.parametrize("command", ["package", "fetch"])
def test_an_output_folder_with_other_files_is_left_alone(workspace, command, files):
    out = workspace.folder / "dist"
    out.mkdir()
    for name, text in files.items():
        (out / name).write_text(text)
    workspace.epforge(command, "--out", out).fails(2, out, "new or empty")
    assert {path.name: path.read_text() for path in out.iterdir()} == files


def test_other_mistakes_of_a_release_engineer(workspace):
    package(workspace, "--previous", "absent").fails(2, "no wheel of tiny")
    package(workspace, "--out", workspace.tree / "dist").fails(2, "overlap")
    package(workspace, SOURCE_DATE_EPOCH="yesterday").fails(2, "SOURCE_DATE_EPOCH")
    package(workspace, "--require-device").fails(3, "no hardware")
    workspace.epforge("fetch", "--out", ".").fails(2, "current folder")
    workspace.epforge("fetch", "--out", "b", "--python", "3.9").fails(2, "--with-python")
    workspace.epforge("fetch", "--out", "b", "--python", "3.99", "--with-python").fails(2, "3.11, ")
    assert sorted(path.name for path in workspace.folder.iterdir()) == ["providers"]


def test_a_previous_release_that_cannot_be_followed(workspace):
    wheel = workspace.folder / "epforge_tiny-0.0.1-py3-none-manylinux_2_17_x86_64.whl"
    wheel.write_text("cut short")
    package(workspace, "--previous", ".").fails(2, "Cannot read", wheel.name)
    with zipfile.ZipFile(wheel, "w") as archive:
        archive.writestr("epforge_tiny/libonnxifi-tiny.so", "")
    package(workspace, "--previous", ".").fails(1, "libonnxifi-tiny.so", "Give --onnxifi")


def test_a_mirror_that_lacks_the_packages_leaves_no_release(workspace):
    (workspace.folder / "mirror").mkdir()
    package(workspace, "--conda-channel", "mirror").fails(3, "Cannot download")
    assert not list(workspace.folder.glob("*dist*"))


@pytest.mark.skipif(host_platform() != "linux-x86_64", reason="needs an x86_64 host")
def test_a_dry_run_shows_the_cross_compiler_and_its_downloads(workspace):
    plan = workspace.build("--target", "linux-aarch64", "--dry-run", "--json").ok().json()
    assert "-DCMAKE_SYSTEM_PROCESSOR=aarch64" in plan["commands"][0]
    assert any("gxx_impl_linux-aarch64" in file for file in plan["downloads"])
    workspace.build("--target", "linux-aarch64", "--sanitize", "address").fails(2, "--sanitize")


def test_a_compiler_cache_is_found_named_or_turned_off(workspace):
    folder = workspace.folder / "my tools"
    folder.mkdir()
    calls = workspace.folder / "calls"
    for name in ("ccache", "other"):
        script(
            folder / name, f'echo {name} "$CCACHE_BASEDIR" >>{shlex.quote(str(calls))}\nexec "$@"'
        )
    path = os.pathsep.join([str(folder), os.environ["PATH"]])
    # The base folder would otherwise depend on where these tests lie.
    sources = copy_checkout(workspace.folder / "checkout") / "src"

    def launchers_used(*flags):
        calls.write_text("")
        workspace.build("--no-smoke", *flags, PATH=path, PYTHONPATH=sources).ok()
        lines = [line.split(" ", 1) for line in calls.read_text().splitlines()]
        assert all(workspace.tree.is_relative_to(base) for _, base in lines)
        return {name for name, _ in lines}

    assert launchers_used() == {"ccache"}
    workspace.edit()
    assert launchers_used("--launcher", "other") == {"other"}
    workspace.edit()
    assert launchers_used("--launcher", "none") == set()
    workspace.build("--launcher", "absent").fails(3, "absent", "--launcher none")


@pytest.mark.parametrize(
    ("files", "jobs"),
    [
        ({}, 64),
        ({"proc/meminfo": "MemTotal: 99999999 kB\nMemAvailable:    3500000 kB\n"}, 3),
        ({"proc/meminfo": "MemAvailable: 100 kB\n"}, 1),
        ({"sys/fs/cgroup/memory.max": "max\n", "sys/fs/cgroup/cpu.max": "max 100000\n"}, 64),
        ({"sys/fs/cgroup/cpu.max": "250000 100000\n"}, 3),
        ({"proc/self/cgroup": "0::/a/b\n", "sys/fs/cgroup/a/memory.max": f"{5 * GIB}\n"}, 5),
        ({"sys/fs/cgroup/memory/memory.limit_in_bytes": f"{2 * GIB}\n"}, 2),
        ({f"sys/fs/cgroup/cpu/cpu.cfs_{k}_us": v for k, v in [("quota", "8"), ("period", "2")]}, 4),
    ],
)
def test_the_default_jobs_fit_the_cores_and_the_memory(tmp_path, monkeypatch, files, jobs):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64))
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert default_jobs(tmp_path) == jobs
