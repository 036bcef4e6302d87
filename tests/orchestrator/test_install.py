"""epforge installed outside its checkout, from a wheel, an sdist or a git URL."""

import shutil
import sys
from pathlib import Path

import pytest
from orchestrator.support import (
    PATIENCE_SECONDS,
    ROOT,
    appended,
    copy_checkout,
    files_in,
    needs,
    with_absolute_includes,
)

pytestmark = needs("git")


@pytest.fixture(scope="module")
def installed(shared_workspace):
    """Each way's folder. The dependencies are this Python's, so nothing is downloaded."""
    run = shared_workspace.run
    checkout = copy_checkout(shared_workspace.folder / "checkout")
    # A checkout that has been used.
    for name in ("build/tree/a.o", ".nox/env/a", "providers/cann/__pycache__/sdk.pyc"):
        (checkout / name).parent.mkdir(parents=True)
        (checkout / name).touch()
    git = ["git", "-C", checkout, "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for command in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "--message=All"]):
        run(*git, *command).ok()
    run(sys.executable, "-m", "build", "--no-isolation", "--sdist", "--wheel", checkout).ok()
    [wheel], [sdist] = checkout.glob("dist/*.whl"), checkout.glob("dist/*.tar.gz")

    pip = [sys.executable, "-m", "pip", "install", "--no-index", "--no-deps", "--no-compile"]
    sources = {"wheel": wheel, "sdist": sdist, "git": f"git+{checkout.as_uri()}"}
    for way, source in sources.items():
        run(*pip, "--no-build-isolation", "--no-cache-dir", "--target", way, source).ok()
    shutil.rmtree(checkout)
    return {way: shared_workspace.folder / way for way in sources}


def contents(folder):
    return {name: (folder / name).read_bytes() for name in files_in(folder) if ".pyc" not in name}


@pytest.mark.parametrize("way", ["wheel", "sdist", "git"])
def test_each_way_installs_all_the_sources_and_no_litter(installed, way):
    for name in ("clients", "cmake", "providers", "tools/symbols"):
        assert contents(installed[way] / "epforge/source" / name) == contents(ROOT / name)
    files = files_in(installed[way])
    assert {f"epforge/{name}" for name in contents(ROOT / "src/epforge")} <= files
    assert {"bin/epforge", "epforge/source/CMakeLists.txt", "epforge_symbols/audit.py"} <= files
    assert [name for name in files if "__pycache__" in name or name.endswith("a.o")] == []


# All ways have the same files, so the ordinary tests pay for only one full compile.
WAYS = ["sdist", *(pytest.param(way, marks=pytest.mark.release) for way in ("wheel", "git"))]


@pytest.fixture(scope="module", params=WAYS)
def build_cann(request, installed, new_workspace):
    workspace = new_workspace()
    site = Path(shutil.copytree(installed[request.param], workspace.folder / "site 包"))
    command = [site / "bin/epforge", "build", "--providers", "cann", "--json"]
    command += ["--ort-include", workspace.headers, "--config", "Debug"]  # It compiles faster.

    def build(*flags):
        with workspace.start(*command, *flags, PYTHONPATH=site) as process:
            return process.finish(timeout=10 * PATIENCE_SECONDS)

    return site, build


def test_an_installed_epforge_builds_and_proves_cann(build_cann):
    site, build = build_cann
    report = build().ok().json()

    cann = report["providers"]["cann"]
    assert report["status"] == "passed"
    assert Path(cann["directory"]).is_relative_to(site)
    assert Path(cann["library"]).is_relative_to(site.parent / "build")
    names = [model["name"] for model in cann["smoke"]["models"]]
    assert names == ["resnet", "vgg", "matmul", "distilbert", "decoder", "lstm", "quantized"]
    assert build().ok().json()["providers"]["cann"]["smoke_reused"]
    assert with_absolute_includes(site.parent / "build") == []


def test_a_real_provider_exports_its_own_list_or_fails(build_cann):
    site, build = build_cann
    cann = site / "epforge/source/providers/cann"
    declaration = 'extern "C" __attribute__((visibility("default"))) void CannExtra()'
    (cann / "exports.h").write_text(f"{declaration};\n")
    with appended(cann / "symbols.txt", "CannExtra"):
        build().fails(1, "CannExtra")
        with appended(cann / "src/chip.cc", f"{declaration} {{}}"):
            report = build("--no-smoke").ok().json()
    assert "CannExtra" in report["providers"]["cann"]["exports"]
