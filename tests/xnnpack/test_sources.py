"""Getting and building XNNPACK, on miniature projects with their own mirror and repositories."""

import json
import platform
import shutil
import subprocess
import tarfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest
from orchestrator.support import EPFORGE, Result, needs, script

from epforge.base.errors import CheckError, HostError, UsageError
from epforge.base.files import sha256
from epforge.base.locations import host_platform
from epforge.base.progress import Progress
from epforge.fetch.sources import Sources
from epforge.sdk import Preparation
from epforge.sdk.toolchain import find_toolchain
from providers.xnnpack.upstream.build import build, location
from providers.xnnpack.upstream.download import download
from providers.xnnpack.upstream.projects import PROJECTS, digest
from providers.xnnpack.upstream.trees import find_in, lay_out

pytestmark = needs("git")
on_debian = pytest.mark.skipif(
    platform.freedesktop_os_release()["ID"] != "debian", reason="needs Debian's apt"
)

#: As much of XNNPACK's build as the recipe relies on.
MINIATURE = """
add_compile_definitions(XNN_ENABLE_ASSEMBLY=1)
foreach(library XNNPACK microkernels-prod cpuinfo pthreadpool)
  add_library(${library} STATIC src/code.c)
endforeach()
"""
CODE = "const char* where(int class) { return class ? __FILE__ : 0; }\n"


def git(folder, *arguments):
    command = ["git", "-C", folder, "-c", "user.name=test", "-c", "user.email=test", *arguments]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout.strip()


@pytest.fixture
def upstream(tmp_path, monkeypatch):
    """Four projects whose repositories have moved on from their pins. apt has no mirror."""
    (tmp_path / "sources.list").touch()
    (tmp_path / "apt.conf").write_text(
        f'Dir::Etc::SourceList "{tmp_path}/sources.list";\nDir::Etc::SourceParts "-";\n'
        f'Dir::State::Lists "{tmp_path}";\nDir::Cache "{tmp_path}";\nAPT::Sandbox::User "root";\n'
    )
    monkeypatch.setenv("APT_CONFIG", str(tmp_path / "apt.conf"))
    monkeypatch.setenv("EPFORGE_CACHE_DIR", str(tmp_path / "缓存 folder"))
    projects = []
    for real in PROJECTS:
        checkout = tmp_path / "checkouts" / real.name
        files = {"CMakeLists.txt": MINIATURE, "LICENSE": real.name, "src/code.c": CODE}
        for name, text in (files | {f"include/{real.name}.h": "\n", "README.md": ""}).items():
            (checkout / name).parent.mkdir(parents=True, exist_ok=True)
            (checkout / name).write_text(text)
        repository = shutil.copytree(checkout, tmp_path / "repositories" / real.name)
        for command in (["init"], ["add", "."], ["commit", "-m", "pinned"]):
            git(repository, *command)
        commit = git(repository, "rev-parse", "HEAD")
        (repository / "src/code.c").write_text("#error a later revision\n")
        git(repository, "commit", "-am", "later")

        project = replace(real, repository=repository.as_uri(), commit=commit, extra_parts=("src",))
        archive = tmp_path / "mirror/pool/main" / real.name[0] / real.name / project.debian_archive
        archive.parent.mkdir(parents=True)
        with tarfile.open(archive, "w:xz") as tar:
            tar.add(checkout, f"{real.name}-0.0~git{project.version}")
        projects.append(
            replace(project, sha256=sha256(archive), contents=digest(project, checkout))
        )
    return projects


@pytest.fixture
def mirror(tmp_path, upstream):
    release = platform.freedesktop_os_release().get("VERSION_CODENAME", "sid")
    (tmp_path / "sources.list").write_text(
        f"deb file:{tmp_path}/vendor {release}-extras main\n"
        f"deb file:{tmp_path}/empty {release} main\ndeb file:{tmp_path}/mirror {release} main\n"
    )
    return tmp_path / "mirror"


def job(compiler=None):
    return Preparation(host_platform(), find_toolchain(compiler), Sources(), 1, Progress())


def test_the_repository_gives_the_pinned_commit_once(upstream, tmp_path):
    archive = download(upstream[0], Progress())
    lay_out(upstream[0], archive, tmp_path / "out")
    assert (tmp_path / "out/src/code.c").read_text() == CODE
    shutil.rmtree(tmp_path / "repositories")
    assert download(upstream[0], Progress()) == archive


@on_debian
def test_the_debian_mirror_comes_first(upstream, mirror, tmp_path):
    archive = download(upstream[0], Progress())
    shutil.rmtree(mirror)
    assert sha256(archive) == upstream[0].sha256
    lay_out(upstream[0], archive, tmp_path / "out")


@on_debian
def test_a_corrupt_package_is_passed_over_and_every_reason_is_given(upstream, mirror, tmp_path):
    for archive in mirror.rglob("*.xz"):
        archive.write_bytes(archive.read_bytes() + b"\0\0\0\0")
    assert download(upstream[0], Progress()).suffix == ".gz"

    shutil.rmtree(tmp_path / "repositories")
    with pytest.raises(HostError, match=r"(?s)cpuinfo.*apt: .*Hash Sum mismatch.*git: ") as caught:
        download(upstream[1], Progress())
    assert "--xnnpack-source" in caught.value.hint


def test_a_checkout_counts_however_it_was_saved(upstream, tmp_path):
    folder = tmp_path / "checkouts"
    (folder / "fxdiv").rename(folder / "FXdiv-master")
    for path in folder.rglob("*.c"):
        path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
    (folder / "xnnpack/src/.DS_Store").touch()
    (folder / "xnnpack/README.md").unlink()
    found = find_in(folder, upstream)
    assert list(found) == upstream
    for project, origin in found.items():
        lay_out(project, origin, tmp_path / "out" / project.name)
    assert find_in(folder / "xnnpack", upstream) == {upstream[0]: folder / "xnnpack"}


@pytest.mark.parametrize("change", ["edit", "add", "remove", "truncate"])
def test_another_revision_is_refused(upstream, tmp_path, change):
    origin = tmp_path / "checkouts/xnnpack"
    if change == "remove":
        (origin / "src/code.c").unlink()
    elif change == "truncate":
        [origin] = tmp_path.glob("mirror/**/xnnpack*.xz")
        origin.write_bytes(origin.read_bytes()[:200])
    else:
        (origin / "src" / {"edit": "code.c", "add": "more.c"}[change]).write_text("int x;\n")
    with pytest.raises(UsageError, match=r"is not xnnpack at commit|is damaged"):
        lay_out(upstream[0], origin, tmp_path / "out")


def test_it_is_built_once_and_the_same_anywhere(upstream, tmp_path, monkeypatch, capsys):
    with ThreadPoolExecutor(2) as pool:
        first, second = pool.map(lambda _: build(upstream, {}, job()), range(2))
    assert first == second
    assert capsys.readouterr().err.count("Building XNNPACK") == 1
    assert (first / "definitions.txt").read_text() == "XNN_ENABLE_ASSEMBLY=1\n"
    assert (first / "licenses/fxdiv/LICENSE").read_text() == "fxdiv"

    edited = tmp_path / "repositories/xnnpack"
    with pytest.raises(UsageError, match="another revision"):
        build(upstream, {upstream[0]: edited}, job())

    shutil.rmtree(tmp_path / "repositories")
    monkeypatch.setenv("EPFORGE_CACHE_DIR", str(tmp_path / "elsewhere"))
    monkeypatch.setenv("CFLAGS", "-flto")
    other = build(upstream, find_in(tmp_path / "checkouts", upstream), job())
    library = (first / "lib/libXNNPACK.a").read_bytes()
    assert library == (other / "lib/libXNNPACK.a").read_bytes()
    assert b"/xnnpack/xnnpack/src/code.c" in library


def test_a_failed_build_says_why_and_leaves_nothing(upstream, tmp_path):
    checkout = tmp_path / "repositories/xnnpack"
    broken = [replace(upstream[0], contents=digest(upstream[0], checkout)), *upstream[1:]]
    with pytest.raises(CheckError, match="a later revision") as caught:
        build(broken, {broken[0]: checkout}, job())
    place = location(broken, host_platform(), find_toolchain())
    assert f"{place}.log" in caught.value.hint
    assert [path.suffix for path in place.parent.glob(f"*{place.name}*")] == [".log"]


def test_the_key_is_what_a_compiler_is_and_not_its_name(tmp_path):
    def key(compiler):
        return location(PROJECTS, host_platform(), find_toolchain(str(compiler)))

    wrapper = script(tmp_path / "wrapper", 'exec g++ "$@"')
    upgraded = script(tmp_path / "newer", '[ "$1" = --version ] && echo g++ 99 || exec g++ "$@"')
    assert key("g++") == key(wrapper) != key(upgraded)
    assert key("g++") != key("g++;-ffast-math")


def epforge(*arguments):
    command = [*EPFORGE, *map(str, arguments), "--providers", "xnnpack"]
    done = subprocess.run(command, capture_output=True, text=True)
    return Result(done.returncode, done.stdout, done.stderr)


def test_dry_run_and_doctor_fetch_and_build_nothing(upstream, tmp_path):
    plan = epforge("build", "--dry-run", "--build-dir", tmp_path / "tree").ok()
    assert "# needs XNNPACK" in plan.stdout
    report = json.loads(epforge("doctor", "--json").stdout)["providers"]["xnnpack"]
    assert report["sdk"]["version"] == "20241108.4ea82e5"
    assert "the first build compiles it" in str(report)
    assert not (tmp_path / "缓存 folder").exists()


def test_a_wrong_source_folder_is_named(upstream, tmp_path):
    for folder, words in (("absent", "is not a folder"), ("mirror", "does not have the sources")):
        done = epforge("build", "--dry-run", "--xnnpack-source", tmp_path / folder)
        done.fails(2, words, PROJECTS[0].commit)
    examined = epforge("doctor", "--xnnpack-source", tmp_path / "checkouts")
    assert examined.status != 0
    assert "is not xnnpack at commit 4ea82e5" in " ".join(examined.stdout.split())
