"""Where the provider runs, and what the doctor says of the same machine."""

import shutil
import tempfile
from ctypes.util import find_library
from pathlib import Path

import pytest
from cann.toolkit.machine import install_new, install_old, link, without_privileges, write

from epforge.base.errors import UsageError


def library_path(runtime):
    return [Path(entry) for entry in runtime.environment["LD_LIBRARY_PATH"].split(":") if entry]


def assert_unusable(machine, check, *phrases):
    """The build and the doctor both give the cause and the same remedy."""
    runtime = machine.runtime()
    failure = machine.checks()[check]
    assert (runtime.kind, failure.status) == ("emulated", "failed")
    assert "CANNOT BE USED" in runtime.description
    assert runtime.description.endswith(f"{failure.detail} {failure.remedy}")
    for phrase in phrases:
        assert phrase in runtime.description


def test_a_laptop_uses_the_stubs_and_the_emulator_and_is_healthy(machine):
    runtime = machine.runtime()
    assert runtime.kind == "emulated"
    assert "no Ascend device" in runtime.description
    assert runtime.environment == {
        "EPFORGE_CANN_LIBRARY_DIR": str(machine.build_dir / "emulator/cann"),
        "EPFORGE_CANN_EMULATOR_SOC": "Ascend910B3",
    }
    assert machine.problems() == {}
    assert "stub" in machine.checks()["toolkit"].detail
    assert "emulator" in machine.checks()["chip"].detail
    problems = machine.problems("--require-device")
    assert {problems[name] for name in ("toolkit", "driver", "device nodes")} == {"failed"}


def test_the_soc_flag_outranks_the_variable(machine):
    machine.export(EPFORGE_CANN_EMULATOR_SOC="Ascend910B1")
    assert machine.runtime().environment["EPFORGE_CANN_EMULATOR_SOC"] == "Ascend910B1"
    runtime = machine.runtime("--soc", "310P")
    assert runtime.environment["EPFORGE_CANN_EMULATOR_SOC"] == "Ascend310P3"
    assert "Ascend310P3" in runtime.description


@pytest.mark.parametrize("install", [install_old, install_new])
@pytest.mark.parametrize("headers", ["auto", "stub"])
def test_a_device_is_used_without_sourcing_anything(server, make_runnable, install, headers):
    home = make_runnable(install(server.system))
    runtime = server.runtime("--cann-sdk", headers)
    assert runtime.kind == "hardware"
    assert "2 x Ascend910B4" in runtime.description
    assert runtime.environment["ASCEND_HOME_PATH"] == str(home)
    assert runtime.environment["ASCEND_OPP_PATH"] == str(home / "opp")
    lib64, driver = home / "x86_64-linux/lib64", server.system / "driver/lib64"
    assert library_path(runtime) == [
        *(lib64, lib64 / "plugin/opskernel"),
        *(driver, driver / "common", driver / "driver"),
    ]
    assert {lib64 / "libnnopbase.so", driver / "driver/libascend_hal.so"} < set(runtime.files)
    assert server.problems("--require-device") == {}
    assert "24.1.rc3" in server.checks()["driver"].detail


@pytest.mark.parametrize("product", ["nnrt", "nnae"])
def test_a_runtime_only_install_runs_a_library_built_on_the_stubs(server, make_runnable, product):
    home = make_runnable(install_old(server.system, product=product))
    assert server.runtime().environment["ASCEND_HOME_PATH"] == str(home)
    assert (server.sdk().kind, server.runtime().kind) == ("stub", "hardware")


@pytest.mark.parametrize("told_by", ["record", "library path"])
def test_a_driver_outside_the_usual_prefix(server, home, libraries, told_by):
    shutil.rmtree(server.system / "driver")
    library = server.add_driver(libraries / "libascend_hal.so", server.root / "opt")
    if told_by == "record":
        write(server.host.driver_record, f"Driver_Install_Path_Param={server.root / 'opt'}\n")
    else:
        server.export(LD_LIBRARY_PATH=library.parent)
    assert library in server.runtime().files
    assert str(library) in server.checks()["driver"].detail


def test_a_container_without_a_driver_builds_dlinfer_47_vllm_ascend_6264(machine, make_runnable):
    machine.source(make_runnable(install_new(machine.system)))
    machine.export(FAKE_TRACE=machine.root / "asked")
    runtime = machine.runtime()
    assert (machine.sdk().kind, runtime.kind) == ("toolkit", "emulated")
    assert "no Ascend driver" in runtime.description
    assert library_path(runtime) == []
    assert machine.problems() == {"library path": "warning"}
    assert machine.problems("--require-device")["driver"] == "failed"
    assert not (machine.root / "asked").exists()


@pytest.mark.skipif(bool(find_library("ascend_hal")), reason="the loader knows a real driver")
def test_nodes_without_a_driver_are_not_masked_by_the_link_only_one(server, home):
    shutil.rmtree(server.system / "driver")
    server.source(home)
    assert_unusable(server, "driver", "libascend_hal.so", "mount")


def test_link_only_folders_are_kept_from_a_run_and_told(server, home):
    alias = link(server.root / "alias", home / "devlib")
    unrelated = write(server.root / "stub/libmine.so").parent
    server.export(LD_LIBRARY_PATH=f"{alias}:{home}/lib64/stub/::{unrelated}")
    assert library_path(server.runtime())[5:] == [unrelated]
    check = server.checks()["library path"]
    assert check.status == "warning"
    assert check.detail.endswith(f"{alias}, {home}/lib64/stub/")


@pytest.mark.parametrize("stale", ["8.3.RC1", "latest"])
def test_a_sourced_toolkit_does_not_leak_into_another_sgl_kernel_npu_485(server, home, stale):
    other = install_old(server.system, "8.3.RC1")
    server.export(LD_LIBRARY_PATH="/opt/mine")
    server.source(other.with_name(stale))
    runtime = server.runtime("--cann-home", home)
    assert runtime.kind == "hardware"
    assert runtime.environment.keys() >= server.environment.keys()
    assert not [value for value in runtime.environment.values() if stale in value.split("/")]
    assert library_path(runtime)[-1] == Path("/opt/mine")
    check = server.checks("--cann-home", home)["environment"]
    assert check.status == "warning"
    assert f"ASCEND_OPP_PATH ({other})" in check.detail


def test_sourcing_latest_is_no_mixture(server, home):
    server.source(home.with_name("latest"))
    assert server.checks()["environment"].status == "ok"


@pytest.mark.parametrize(
    ("install", "package"),
    [
        (install_old, "Ascend-cann-kernels-910b 8.1.RC1"),
        (install_new, "Ascend-cann-910b-ops 9.1.0"),
    ],
)
@pytest.mark.parametrize(
    ("kernels", "cause"), [(None, "no kernels package"), ("310p", "for 310p, but the chip is")]
)
def test_kernels_missing_or_for_another_chip_llamafactory_3796(
    server, make_runnable, install, package, kernels, cause
):
    make_runnable(install(server.system, kernels=kernels))
    assert_unusable(server, "kernels", cause, package)


@pytest.mark.parametrize(
    ("install", "kernels", "chip", "kind"),
    [
        (install_old, "910b", "Ascend910B", "emulated"),
        (install_old, "910_93", "Ascend910_9382", "hardware"),
        (install_new, "A3", "Ascend910_9382", "hardware"),
        (install_new, "910b", "Ascend999", "hardware"),
    ],
)
def test_kernels_are_matched_by_family(server, make_runnable, install, kernels, chip, kind):
    make_runnable(install(server.system, kernels=kernels))
    server.export(FAKE_CHIP=chip)
    assert server.runtime().kind == kind


def test_kernels_of_another_version_and_an_old_toolkit_are_warnings(machine):
    home = install_new(machine.system)
    write(home / "x86_64-linux/ascend_ops_install.info", "version=9.0.0\n")
    assert machine.problems() == {"kernels": "warning"}
    assert machine.problems("--cann-home", install_old(machine.user, "8.0.0")) == {
        "toolkit": "warning"
    }


@pytest.mark.parametrize(
    ("behaviour", "cause"),
    [
        ("empty", "0 devices"),
        ("busy", "aclrtGetDeviceCount returned 507899. EL0005: The resources are busy."),
        ("crash", "crashed (Aborted) while listing devices"),
        ("exit", "exited with status 0 while listing devices"),
        ("hang", "timed out after 0.3 s"),
    ],
)
def test_a_runtime_that_loads_proves_no_device(server, home, behaviour, cause, monkeypatch):
    monkeypatch.chdir(server.root)  # For a core file.
    server.export(FAKE_RUNTIME=behaviour)
    if behaviour == "hang":
        server.change(query_timeout=0.3)
    assert_unusable(server, "chip", cause, "npu-smi")


def test_hidden_devices_point_to_the_variable(server, home):
    server.export(FAKE_RUNTIME="empty", ASCEND_RT_VISIBLE_DEVICES="9")
    assert_unusable(server, "chip", "ASCEND_RT_VISIBLE_DEVICES is '9'")


@pytest.mark.parametrize(("behaviour", "name"), [("late name", "910B4"), ("nameless", "unnamed")])
def test_a_runtime_that_is_slow_to_name_its_chip(server, home, behaviour, name):
    server.export(FAKE_RUNTIME=behaviour)
    runtime = server.runtime()
    assert runtime.kind == "hardware"
    assert name in runtime.description


def test_a_device_without_a_toolkit(server):
    assert_unusable(server, "toolkit", "No CANN toolkit")


def test_a_toolkit_for_another_architecture(server):
    install_old(server.system, arch="aarch64")
    assert_unusable(server, "runtime", "is for aarch64")


@pytest.mark.parametrize(
    ("library", "check"),
    [("libascendcl.so", "runtime"), ("libnnopbase.so", "runtime"), ("libopapi.so", "kernels")],
)
def test_a_toolkit_that_lacks_a_library(server, home, library, check):
    (home / "lib64" / library).unlink()
    assert_unusable(server, check, library.removesuffix(".so"))


def test_a_runtime_that_is_no_library(server):
    install_old(server.system)
    assert_unusable(server, "chip", "libascendcl.so")


def test_a_container_that_was_not_given_the_manager_node(server, home):
    (server.host.devices / "davinci_manager").unlink()
    assert_unusable(server, "device nodes", "davinci_manager", "--device")


@pytest.mark.parametrize("name", ["davinci0", "davinci_manager", "hisi_hdc"])
def test_a_node_that_the_user_may_not_open(server, home, name):
    # Unlike pytest's folders, any user can reach this one.
    with tempfile.TemporaryDirectory() as folder:
        Path(folder).chmod(0o755)
        server.change(devices=Path(folder))
        for node in server.add_nodes():
            node.chmod(0o444 if node.name == name else 0o666)
        with without_privileges():
            assert_unusable(server, "device nodes", f"read and write {folder}/{name}.", "group")


@pytest.mark.parametrize("through_links", [False, True])
def test_the_users_own_emulator_is_used_even_beside_a_device(server, home, through_links):
    folder = write(server.root / "emulator/EMULATED").parent
    library = write(folder / "libacl_rt.so")
    if through_links:
        folder = link(server.root / "links/libacl_rt.so", library).parent
    server.export(EPFORGE_CANN_LIBRARY_DIR=folder)
    runtime = server.runtime()
    assert runtime.kind == "emulated"
    assert runtime.environment["EPFORGE_CANN_LIBRARY_DIR"] == str(folder)
    assert runtime.files == (folder / "libacl_rt.so",)
    assert server.problems("--require-device") == {"libraries": "failed"}


def test_a_toolkit_with_the_emulator_in_it_is_never_called_hardware(server, home):
    write(home / "lib64/EMULATED")
    assert_unusable(server, "runtime", "emulator's libraries")


def test_the_users_own_real_libraries_bring_their_toolkit_and_never_the_emulator(
    server, home, make_runnable
):
    other = make_runnable(install_new(server.root / "opt"))
    server.export(EPFORGE_CANN_LIBRARY_DIR=other / "lib64")
    runtime = server.runtime()
    assert runtime.kind == "hardware"
    assert runtime.environment["EPFORGE_CANN_LIBRARY_DIR"] == str(other / "lib64")
    assert runtime.environment["ASCEND_OPP_PATH"] == str(other / "opp")
    shutil.rmtree(server.host.devices)
    assert server.runtime().kind == "none"
    assert server.problems()["device nodes"] == "failed"


@pytest.mark.parametrize(("folder", "cause"), [("opp", "has no lib"), ("lib64/stub", "linking")])
def test_a_library_folder_that_cannot_work_is_bad_input(machine, folder, cause):
    machine.export(EPFORGE_CANN_LIBRARY_DIR=install_old(machine.system) / folder)
    with pytest.raises(UsageError, match=cause):
        machine.runtime()
    assert machine.problems()["libraries"] == "failed"
