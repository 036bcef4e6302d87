"""What a build that works shows, writes and redoes."""

import ctypes
import hashlib
import os
import pty
import re
import shlex
import shutil
import subprocess
from contextlib import suppress

import pytest
from orchestrator.support import EPFORGE, appended, files_in, needs, script

from epforge.base.locations import host_platform
from epforge.sdk.toolchain import find_cmake

EXPORTS = ["CreateEpFactories", "GetFunctionEntryByName", "ReleaseEpFactory", "TinyEdition"]
SOURCES = {"edition.cc", "plugin.cc", "epforge_tiny_lookup.cc"}


def test_one_command_goes_from_source_to_proof(workspace):
    done = workspace.build().ok()

    assert re.search(r"tiny +stub +4, as listed +out 输出/lib/libepforge_tiny.so\n", done.stdout)
    assert re.search(
        r"tiny +matmul +(\d+)/\1 nodes +\d\.\de\S+ +1e-03 +emulated +passed\n", done.stdout
    )
    assert re.search("Configuring.*Compiling tiny.*smoke test of tiny", done.stderr, re.DOTALL)
    assert "\x1b" not in done.stdout + done.stderr
    assert "Build files have been written" not in done.stderr
    assert re.search("Build files have been.*Linking.*running matmul", workspace.log(), re.DOTALL)
    assert workspace.compiled() == SOURCES
    assert not (workspace.folder / "cache").exists(), "--ort-include avoids the download"


def test_json_is_the_report_alone(built):
    report = built.build("--json", "--verbose").ok().json()

    assert report == built.report()
    assert (report["schema"], report["status"], report["config"]) == (1, "passed", "Release")
    tiny = report["providers"]["tiny"]
    assert tiny["library"] == str(built.library)
    assert tiny["library_sha256"] == hashlib.sha256(built.library.read_bytes()).hexdigest()
    assert tiny["sdk"] == {"kind": "stub", "home": None, "version": None}
    assert tiny["exports"] == EXPORTS
    assert tiny["smoke"]["ran_on"] == "emulated"
    [model] = tiny["smoke"]["models"]
    assert (model["name"], model["cpu_nodes"]) == ("matmul", 0)
    assert model["provider_nodes"] > 0


def test_no_smoke_claims_no_proof(built):
    assert "not run" in built.build("--no-smoke", "--tiny-fault", "crash").ok().stdout
    assert built.report()["status"] == "built"
    assert built.report()["providers"]["tiny"]["smoke"] is None


def test_verbose_shows_the_commands(built):
    built.edit()
    done = built.build("--verbose", "--no-smoke", "--jobs", "1").ok()
    assert " -j 1 " in done.stderr
    assert re.search(r"-Wall -Wextra.* -c .*edition\.cc", done.stderr)


def test_a_terminal_gets_a_live_line(built):
    built.edit()
    screen, terminal = pty.openpty()
    command = [*EPFORGE, "build", *built.build_flags(), "--no-smoke"]
    environment = built.environment | {"TERM": "xterm"}
    with subprocess.Popen(
        command, cwd=built.folder, env=environment, stdout=terminal, stderr=terminal
    ) as process:
        os.close(terminal)
        shown = b""
        with suppress(OSError):  # How a terminal says that the program has gone.
            while chunk := os.read(screen, 4096):
                shown += chunk
    os.close(screen)
    assert process.returncode == 0
    assert re.search(rb"Compiling tiny.*\[(\d+)/\1\].*\x1b\[2K.*as listed", shown, re.DOTALL)


def test_nothing_changed_redoes_nothing(built):
    before = built.library.stat().st_mtime_ns
    assert "Configuring" not in built.build("--no-smoke").ok().stderr
    assert "no work to do" in built.log()
    assert built.library.stat().st_mtime_ns == before


def test_an_edit_recompiles_one_file(built):
    edition = built.edit()
    built.build("--no-smoke").ok()
    assert built.compiled() == {"edition.cc"}
    assert edition in built.library.read_bytes()


def test_a_warning_is_counted_and_logged(built):
    with appended(built.provider / "edition.cc", "static int never_used;"):
        assert "Compiler warnings: 1." in built.build("--no-smoke").ok().stderr
    assert "never_used" in built.log()


def test_the_lookup_finds_what_is_listed(built, tmp_path):
    library = ctypes.CDLL(shutil.copy(built.library, tmp_path))
    library.GetFunctionEntryByName.restype = ctypes.c_void_p
    address = ctypes.cast(library.TinyEdition, ctypes.c_void_p).value
    assert library.GetFunctionEntryByName(b"TinyEdition") == address


def test_cmake_builds_by_itself_and_withdraws_the_report(built):
    built.run(find_cmake(), "--build", built.tree).ok()
    assert built.report()["status"] == "built"

    edition = built.edit()
    built.run(find_cmake(), "--build", built.tree).ok()
    assert edition in built.library.read_bytes()
    assert not (built.tree / "report.json").exists()


def test_a_define_holds_for_one_build(built):
    cache = built.tree / "CMakeCache.txt"
    built.build("--no-smoke", "-D", "GREETING=你好 a=b", "-DLOUD:BOOL=ON").ok()
    assert re.search("^GREETING:\\w+=你好 a=b$", cache.read_text(), re.MULTILINE)
    assert "LOUD:BOOL=ON" in cache.read_text()
    built.build("--no-smoke").ok()
    assert "GREETING" not in cache.read_text()
    assert built.compiled() == set()


def test_changing_the_providers_recompiles_nothing_unchanged(built):
    built.add_provider("small")
    both = built.build("--no-smoke", "--json", providers="TINY, small").ok().json()
    assert list(both["providers"]) == ["small", "tiny"]
    assert "epforge_tiny" not in built.log().partition("Compiling")[2]

    for name in ("small", "tiny"):
        report = built.build("--no-smoke", "--json", providers=name).ok().json()
        assert list(report["providers"]) == [name]
        assert built.compiled() == set()


def test_an_sdk_that_is_upgraded_in_place_recompiles(built):
    version = built.folder / "the sdk/version"
    version.parent.mkdir()
    for number in ("1.0", "2.0"):
        version.write_text(number)
        if number == "2.0":
            built.smoke().fails(2, "toolkit 1.0", "toolkit 2.0", "epforge build")
        done = built.build("--no-smoke", "--tiny-home", "the sdk").ok()
        assert f"toolkit {number}" in done.stdout
        assert built.compiled() == SOURCES
    assert built.report()["providers"]["tiny"]["sdk"]["home"] == str(version.parent)


def test_a_compiler_that_is_upgraded_in_place_recompiles(workspace):
    for version in (1, 2):
        compiler = script(workspace.folder / "my c++", f'exec c++ -DVERSION={version} "$@"')
        workspace.build("--no-smoke", CXX=compiler).ok()
        assert workspace.compiled() == SOURCES


@needs("clang++")
def test_clang_builds_too(workspace):
    workspace.build("--no-smoke", CXX="clang++ -DEXTRA").ok()
    assert "Clang" in workspace.log()
    assert "-DEXTRA" in (workspace.tree / "compile_commands.json").read_text()
    workspace.build("--sanitize", "address", CXX="clang++").fails(3, "needs GCC")


def test_a_moved_tree_builds_again(workspace):
    workspace.build("--no-smoke").ok()
    workspace.tree = workspace.tree.rename(workspace.folder / "it's #2 (a&b, $5)")
    edition = workspace.edit()
    workspace.build("--no-smoke").ok()
    assert edition in (workspace.tree / "lib/libepforge_tiny.so").read_bytes()


def test_a_dry_run_changes_nothing_and_its_commands_work(workspace):
    before = files_in(workspace.folder)
    plan = workspace.build("--dry-run", "--json", PYTHONDONTWRITEBYTECODE=1).ok().json()
    text = workspace.build("--dry-run", PYTHONDONTWRITEBYTECODE=1).ok().stdout
    assert files_in(workspace.folder) == before
    assert not workspace.tree.exists()

    assert (plan["status"], plan["downloads"]) == ("planned", [])
    assert text.splitlines() == ["# tiny: stub", *map(shlex.join, plan["commands"])]
    workspace.run("sh", "-ec", text).ok()
    assert workspace.library.is_file()


def test_a_dry_run_names_its_download_and_does_not_make_it(workspace):
    plan = workspace.epforge("build", *workspace.flags(), "--dry-run", "--json").ok().json()
    assert ["onnxruntime" in name for name in plan["downloads"]] == [True]
    assert not (workspace.folder / "cache").exists()


@pytest.mark.parametrize(
    ("flags", "suffix", "config"),
    [
        ([], "release", "Release"),
        (["--config", "debug"], "debug", "Debug"),
        (["--sanitize", "Undefined,address"], "release-address-undefined", "Release"),
    ],
)
def test_each_configuration_has_its_own_tree(workspace, flags, suffix, config):
    done = workspace.epforge("build", "--provider-path", "providers", "--dry-run", "--json", *flags)
    configure, _ = done.ok().json()["commands"]
    assert str(workspace.folder / "build" / f"{host_platform()}-{suffix}") in configure
    assert f"-DCMAKE_BUILD_TYPE={config}" in configure
    assert done.json()["providers"].keys() == {"tiny"}, "the default is all of ./providers"
