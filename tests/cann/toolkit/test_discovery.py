"""Which toolkit a build compiles against."""

import os
import shutil
from pathlib import Path

import pytest
from cann.toolkit.machine import OPERATORS, install_new, install_old, link, write

from epforge.base.errors import HostError, UsageError

INFO = "x86_64-linux/ascend_toolkit_install.info"
NAMERS = ["--cann-home", "ASCEND_HOME_PATH", "ASCEND_TOOLKIT_HOME"]


def named(machine, namer, folder):
    """The flags with which `namer` names `folder`."""
    if namer.startswith("--"):
        return (namer, folder)
    machine.export(**{namer: folder})
    return ()


def include_dirs(sdk):
    return [Path(folder) for folder in sdk.cmake_defines["EPFORGE_CANN_INCLUDE_DIRS"].split(";")]


def test_without_a_toolkit_the_stubs_are_used_unless_one_is_required(machine):
    sdk = machine.sdk()
    assert (sdk.kind, sdk.home, sdk.version) == ("stub", None, None)
    assert sdk.cmake_defines == {"EPFORGE_CANN_INCLUDE_DIRS": ""}
    with pytest.raises(HostError, match="No CANN toolkit"):
        machine.sdk("--cann-sdk", "toolkit")


def test_stubs_can_be_chosen_over_a_toolkit(machine):
    install_old(machine.system)
    assert machine.sdk().kind == "toolkit"
    assert machine.sdk("--cann-sdk", "stub").kind == "stub"


def test_choosing_the_stubs_gets_past_a_stale_variable_but_not_a_wrong_flag(machine):
    machine.export(ASCEND_HOME_PATH=machine.root / "gone")
    assert "ASCEND_HOME_PATH names" in machine.runtime("--cann-sdk", "stub").description
    with pytest.raises(UsageError, match="--cann-home names"):
        machine.sdk("--cann-sdk", "stub", "--cann-home", machine.root / "gone")


def test_each_source_outranks_the_next_even_with_an_older_version(machine):
    system = install_old(machine.system, "8.3.RC1")
    assert machine.sdk().home == system
    user = install_old(machine.user, "8.2.RC1")
    assert machine.sdk().home == user
    for namer, version in zip(reversed(NAMERS), ("8.1.RC1", "8.0.0", "7.0.1"), strict=True):
        home = install_old(machine.root / version, version)
        assert machine.sdk(*named(machine, namer, home)).home == home


def test_an_empty_variable_is_unset_but_an_empty_flag_is_a_mistake(machine):
    home = install_old(machine.system)
    machine.export(ASCEND_HOME_PATH="")
    assert machine.sdk().home == home
    with pytest.raises(UsageError, match="empty"):
        machine.sdk("--cann-home", "")


@pytest.mark.parametrize("arch", ["x86_64", "aarch64"])
@pytest.mark.parametrize(
    ("install", "version", "folders"),
    [
        (install_old, "7.0.1", ["ascend-toolkit/7.0.1"]),
        (install_old, "8.1.RC1", ["ascend-toolkit/8.1.RC1", "ascend-toolkit/8.1"]),
        (install_new, "8.5.0", ["cann", "cann-8.5.0"]),
        (install_new, "9.0.0-beta.1", ["cann", "cann-9.0.0-beta.1"]),
    ],
)
def test_every_folder_that_people_give_means_the_same_toolkit(
    machine, arch, install, version, folders
):
    machine.change(architecture=arch)
    prefix = machine.root / "opt"
    home = install(prefix, version, arch)
    link(prefix / "ascend-toolkit/8.1", home)
    for folder in ("", "ascend-toolkit", "ascend-toolkit/latest/", *folders):
        sdk = machine.sdk("--cann-home", f"{prefix}/{folder}")
        assert (sdk.kind, sdk.home, sdk.version) == ("toolkit", home, version)
        assert include_dirs(sdk) == [home / f"{arch}-linux/include"]


def test_relative_paths_and_a_tilde(machine, monkeypatch):
    home = install_old(machine.root / "home/sdk")
    monkeypatch.setenv("HOME", str(machine.root / "home"))
    monkeypatch.chdir(home)
    for folder in ("~/sdk", ".", "../latest"):
        assert machine.sdk("--cann-home", folder).home == home


def test_a_copy_without_links_finds_the_operator_headers_under_opp(machine):
    home = install_old(machine.system)
    for path in [path for path in machine.system.rglob("*") if path.is_symlink()]:
        path.unlink(missing_ok=True)
    expected = [home / "x86_64-linux/include", home / OPERATORS / "op_api/include"]
    assert include_dirs(machine.sdk()) == expected


def test_a_copy_that_kept_only_the_top_include_folder(machine):
    home = install_new(machine.system)
    (home / "include").unlink()
    (home / "x86_64-linux/include").rename(home / "include")
    assert include_dirs(machine.sdk()) == [home / "include"]


def test_the_host_architecture_is_preferred_and_another_still_compiles(machine):
    foreign = install_old(machine.system, "8.2.RC1", "aarch64")
    assert machine.sdk().home == foreign
    native = install_old(machine.system, "8.1.RC1")
    assert machine.sdk().home == native
    shutil.rmtree(native.with_name("latest"))
    assert machine.sdk().home == native


@pytest.mark.parametrize("install", [install_old, install_new])
def test_the_version_marked_as_current_outranks_a_newer_one(machine, install):
    install(machine.system, "9.1.0")
    current = install(machine.system, "8.5.0")
    assert machine.sdk().home == current


@pytest.mark.parametrize("install", [install_old, install_new])
def test_after_the_current_version_is_deleted_the_newest_is_used(machine, install):
    versions = ("8.10.RC1.alpha003", "8.10.RC1", "8.9.0", "8.10.RC1.B020", "9.0.0")
    homes = [install(machine.system, version) for version in versions]
    shutil.rmtree(homes[-1])
    assert machine.sdk().home == homes[1]
    assert machine.sdk("--cann-home", machine.system).home == homes[1]


@pytest.mark.parametrize("namer", NAMERS)
@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda path: None, "does not exist"),
        (Path.mkdir, "holds no CANN toolkit"),
        (Path.touch, "is not a folder"),
        (lambda path: path.symlink_to("gone"), "broken link to gone"),
        (lambda path: path.symlink_to(path.name), "broken link"),
    ],
)
def test_a_name_that_leads_nowhere_is_bad_input_and_points_to_a_toolkit(
    machine, namer, make, cause
):
    home = install_new(machine.system)
    make(machine.root / "wrong")
    with pytest.raises(UsageError, match=f"{namer} names .*{cause}") as caught:
        machine.sdk(*named(machine, namer, machine.root / "wrong"))
    assert str(home) in caught.value.hint


DAMAGE = [
    (lambda home: (home / INFO).unlink(), "ascend_toolkit_install.info"),
    (lambda home: write(home / INFO, "innerversion=V100\n"), "no version= line"),
    (lambda home: write(home / INFO, 'version=8.1"; x\n'), "malformed version"),
    (lambda home: (home / "include/acl/acl.h").unlink(), "acl/acl.h"),
    (lambda home: shutil.rmtree(home / OPERATORS / "op_api/include"), "aclnnop/"),
]


@pytest.mark.parametrize("namer", NAMERS)
@pytest.mark.parametrize(("damage", "cause"), DAMAGE)
def test_a_named_toolkit_that_is_broken_is_an_error(machine, namer, damage, cause):
    install_old(machine.system)
    install_old(machine.root / "opt", "8.0.0")
    home = install_old(machine.root / "opt")
    damage(home)
    for folder in (home, machine.root / "opt"):
        flags = named(machine, namer, folder)
        with pytest.raises(HostError, match=cause):
            machine.sdk(*flags)
        assert machine.problems(*flags)["toolkit"] == "failed"


@pytest.mark.parametrize(("damage", "cause"), DAMAGE)
def test_a_broken_toolkit_that_nobody_named_gives_way_to_the_stubs_and_is_told(
    machine, damage, cause
):
    damage(install_old(machine.user))
    assert machine.sdk().kind == "stub"
    assert cause in machine.runtime().description
    assert cause in machine.checks()["toolkit"].detail
    assert machine.problems()["toolkit"] == "warning"
    with pytest.raises(HostError, match=cause):
        machine.sdk("--cann-sdk", "toolkit")


def test_a_broken_user_toolkit_gives_way_to_the_systems_and_is_told(machine):
    write(install_old(machine.user) / INFO)
    home = install_old(machine.system)
    assert machine.sdk().home == home
    assert str(machine.user) in machine.checks()["skipped toolkit"].detail


@pytest.mark.parametrize("product", ["nnrt", "nnae"])
def test_a_runtime_only_install_has_nothing_to_compile_against(machine, product):
    home = install_old(machine.system, product=product)
    assert machine.sdk().kind == "stub"
    with pytest.raises(HostError, match=r"acl/acl\.h") as caught:
        machine.sdk("--cann-home", home.with_name("latest"))
    assert "--cann-sdk stub" in caught.value.hint
    toolkit = install_old(machine.system, "8.0.0")
    assert machine.sdk().home == toolkit


@pytest.mark.parametrize("separator", ":;")
def test_a_path_that_a_list_would_split_is_refused(machine, separator):
    home = install_old(machine.root / f"a{separator}b")
    with pytest.raises(HostError, match="split"):
        machine.sdk("--cann-home", home)


def test_the_sourced_toolkit_wins_over_the_default_sgl_kernel_npu_485(machine):
    sourced = install_old(machine.system, "8.1.RC1")
    install_old(machine.system, "8.3.RC1")
    machine.source(sourced)
    sdk = machine.sdk()
    assert sdk.version == "8.1.RC1"
    assert all(folder.is_relative_to(sourced) for folder in include_dirs(sdk))


def test_a_latest_folder_whose_links_disagree_gives_one_toolkit_whole(machine):
    old = install_old(machine.system, "8.0.0")
    new = install_old(machine.system, "8.1.RC1")
    latest = new.with_name("latest")
    link(latest / "x86_64-linux/include/acl/acl.h", old / "x86_64-linux/include/acl/acl.h")
    [folder] = include_dirs(machine.sdk("--cann-home", latest))
    assert (folder / "acl/acl.h").resolve().is_relative_to(new)


@pytest.mark.parametrize("part", ["include/acl/acl.h", "lib64/libopapi.so"])
def test_a_home_with_links_into_another_toolkit_is_refused(machine, part):
    other = install_old(machine.system, "8.0.0")
    home = install_old(machine.system, "8.1.RC1")
    link(home / "x86_64-linux" / part, other / part)
    with pytest.raises(HostError, match=r"mixed with another toolkit.*8\.0\.0"):
        machine.sdk("--cann-home", home)


def test_the_sdk_changes_exactly_when_the_toolkit_does(machine):
    first = install_new(machine.system, "8.5.0")
    home = install_new(machine.system, "9.1.0")
    header = home / "include/acl/acl.h"
    changes = [
        lambda: write(home / INFO, "version=9.1.1\n"),
        lambda: write(header, "// patched"),
        lambda: os.utime(header, (1, 1)),
        lambda: write(home / "include/aclnnop/aclnn_new.h"),
        lambda: link(machine.system / "cann", first),
    ]
    seen = []
    for change in changes:
        seen.append(machine.sdk().cmake_defines)
        assert machine.sdk().cmake_defines == seen[-1]
        change()
        assert machine.sdk().cmake_defines not in seen
