"""The path to a device, with the emulator, which enforces CANN's rules, posing as a toolkit."""

import shutil

import pytest
from cann.toolkit.machine import install_new, install_old

from epforge.verify.smoke import run_smoke
from providers.cann.ascend.chips import EMULATED_CHIPS

pytestmark = pytest.mark.emulated


def pose(home, build_dir, layout):
    """Copies the libraries without the marker that gives the emulator away."""
    emulator = build_dir / "emulator/cann"
    for library in (*(emulator / layout).glob("*.so"), *emulator.glob("libepforge*.so")):
        shutil.copy(library, home / "lib64")


@pytest.mark.parametrize(("install", "layout"), [(install_old, "."), (install_new, "split")])
def test_devices_are_counted_in_both_library_layouts(server, build_dir, install, layout):
    pose(install(server.system), build_dir, layout)
    server.export(EPFORGE_CANN_EMULATOR_DEVICES=3)
    assert server.runtime().description.startswith("3 x Ascend910B3")
    server.export(EPFORGE_CANN_EMULATOR_DEVICES=0)
    assert "CANNOT BE USED" in server.runtime().description


def test_the_emulator_can_be_every_chip_that_soc_offers(server, build_dir):
    pose(install_old(server.system), build_dir, ".")
    for chip in EMULATED_CHIPS:
        server.export(EPFORGE_CANN_EMULATOR_SOC=chip)
        assert server.checks()["chip"].detail == f"1 x {chip}"


@pytest.mark.parametrize(("install", "layout"), [(install_old, "."), (install_new, "split")])
def test_smoke_runs_on_the_toolkits_libraries_with_nothing_sourced(
    server, build_dir, monkeypatch, install, layout
):
    home = install(server.system)
    pose(home, build_dir, layout)
    for name in ("EPFORGE_CANN_LIBRARY_DIR", "ASCEND_HOME_PATH", "LD_LIBRARY_PATH"):
        monkeypatch.delenv(name, raising=False)
    runtime = server.runtime()
    assert runtime.kind == "hardware"

    def smoke():
        return run_smoke(
            library=build_dir / "lib/libepforge_cann.so",
            provider_name="EpforgeCannExecutionProvider",
            models=["matmul"],
            runtime=runtime,
        )

    result = smoke()
    assert result.status == "passed", result.message
    (home / "lib64/libnnopbase.so").unlink()
    result = smoke()
    assert result.status == "failed"
    assert f"{home}/x86_64-linux/lib64/libnnopbase.so" in result.message
