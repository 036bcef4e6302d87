"""What --target windows-x86_64 refuses. tests/release/test_windows.py builds and runs it."""

import shutil

import pytest
from orchestrator.support import needs, script

from epforge.base.errors import CheckError
from epforge.base.locations import host_platform
from epforge.build.dll_imports import check_no_mingw_runtime, needed_dlls

WINDOWS = ("--target", "windows-x86_64")
MINGW = "x86_64-w64-mingw32-gcc"


@pytest.mark.parametrize("command", ["build", "package"])
@pytest.mark.parametrize(("name", "reason"), [("cann", "Ascend driver"), ("cuda", "nvcc")])
def test_cann_and_cuda_are_refused_with_the_reason(workspace, command, name, reason):
    refused = workspace.epforge(command, "--providers", name, *WINDOWS)
    refused.fails(3, f"{name} does not support windows-x86_64", reason)


def test_what_only_linux_has_is_refused(workspace):
    flags = ["--providers", "xnnpack", *WINDOWS]
    workspace.epforge("build", *flags, "--onnxifi").fails(2, "Linux only")
    workspace.epforge("fetch", *flags, "--out", "bundle").fails(2, "builds only on Linux")


@pytest.mark.parametrize(
    ("wine", "words"),
    [(None, "was not found"), ("echo wine-6.0.3", "Wine 8 or later"), ("exit 1", "does not run")],
)
def test_package_needs_a_wine_that_works(workspace, wine, words):
    (tools := workspace.folder / "bin").mkdir()
    if wine:
        script(tools / "wine", wine)
    refused = workspace.epforge("package", "--providers", "xnnpack", *WINDOWS, PATH=tools)
    refused.fails(3, words, "apt install wine")
    assert not {"build", "cache", "dist"} & {path.name for path in workspace.folder.iterdir()}


@pytest.mark.skipif(host_platform() != "linux-x86_64", reason="needs an x86_64 host")
def test_the_plan_names_the_pinned_compiler(workspace):
    plan = workspace.epforge("build", "--providers", "xnnpack", *WINDOWS, "--dry-run").ok().stdout
    assert "x86_64-w64-mingw32-g++" in plan
    assert "-DCMAKE_SYSTEM_NAME=Windows" in plan


@needs(MINGW)
def test_the_audit_finds_mingws_runtime_in_the_imports(workspace):
    source = workspace.folder / "divide.c"
    source.write_text("__int128 Divide(__int128 a, __int128 b) { return a / b; }")
    for kind in ("static", "shared"):
        flags = ["-shared", f"-{kind}-libgcc", source.name, "-o", f"{kind}.dll"]
        workspace.run(shutil.which(MINGW), *flags).ok()
    assert needed_dlls(workspace.folder / "static.dll") == []
    with pytest.raises(CheckError, match=r"needs MinGW's libgcc_s_seh-1\.dll"):
        check_no_mingw_runtime(workspace.folder / "shared.dll")
