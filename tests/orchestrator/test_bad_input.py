"""Each mistake ends in a short message and the contract's exit status."""

import shutil

import pytest
from orchestrator.support import appended, files_in, replace, script

from epforge import __version__
from epforge.base.locations import host_platform


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--providers", "can"], "Did you mean cann?"),
        (["--providers", "tiny,TNIY"], "Did you mean tiny?"),
        (["--providers", "zzz"], "The providers are: cann"),
        (["--provider", "cann"], "Did you mean --providers?"),
        (["--config", "Relase"], "Did you mean Release?"),
        (["--sanitize", "adress"], "Did you mean address?"),
        (["--sanitize", "address,thread"], "exclude each other"),
        (["--jobs", "0"], "from 1 up"),
        (["--jobs", "many"], "from 1 up"),
        (["-D", "NAME"], "NAME=VALUE"),
        (["-D", "CMAKE_BUILD_TYPE:STRING=Debug"], "Use --config"),
        (["--build-dir", ""], "empty"),
        (["--build-dir", "~nobody-at-all/out"], "~nobody-at-all"),
        *(
            (["--build-dir", f"a{odd}b"], repr(odd))
            for odd in (*';"\\|<>[]\n', "$(", "${", "$ENV{", "$x-y{")
        ),
        (["--build-dir", "[[a]"], "'['"),
        (["--build-dir", "[a]]"], "']'"),
        (["--build-dir", "providers"], "epforge did not make it"),
        (["--build-dir", "providers/tiny/sdk.py/out"], "sdk.py is not a folder"),
        (["--ort-include", "providers"], "has no onnxruntime_c_api.h"),
        (["--provider-path", "nowhere"], "nowhere is not a folder"),
        (["--providers", "cann", "--cann-home", "没有 this"], "没有 this"),
        (["--providers", "cann", "--cann-home", "providers"], "--cann-home"),
        (["--cann-sdk", "real"], "stub"),
    ],
    ids=str,
)
def test_bad_usage(shared_workspace, flags, words):
    before = files_in(shared_workspace.folder)
    shared_workspace.build(*flags, PYTHONDONTWRITEBYTECODE=1).fails(2, words)
    assert files_in(shared_workspace.folder) == before


def test_commands(workspace):
    workspace.epforge("biuld").fails(2, "Did you mean build?")
    workspace.epforge().fails(2, "build, certify, clean")
    workspace.build(providers=",").fails(2, "names no provider")
    assert workspace.epforge("--version").ok().stdout == f"epforge {__version__}\n"
    assert "Remove build trees" in workspace.epforge("--help").ok().stdout
    assert "--tiny-home" in workspace.build("--help").ok().stdout


def test_a_failure_is_json_too(workspace):
    report = workspace.build("--json", providers="tiyn").fails(2).json()
    assert (report["schema"], report["status"], report["error"]["exit_status"]) == (1, "failed", 2)
    assert "tiyn" in report["error"]["message"]


def test_headers_are_found_below_a_release_and_must_be_recent(workspace):
    header = workspace.folder / "ort/include/onnxruntime_c_api.h"
    header.parent.mkdir(parents=True)
    header.write_text("#define ORT_API_VERSION 23\n")
    workspace.build("--ort-include", "ort").fails(2, "1.23", "1.24")
    header.write_text("#define ORT_API_VERSION 24\n")
    workspace.build("--ort-include", "ort").fails(2, "lacks onnxruntime_ep_c_api.h")
    header.with_name("onnxruntime_ep_c_api.h").touch()
    done = workspace.build("--ort-include", "ort", "--dry-run").ok()
    assert f"EPFORGE_ORT_INCLUDE={header.parent}" in done.stdout


def test_a_missing_compiler(workspace):
    workspace.build(PATH=workspace.folder, CXX="").fails(3, "No C++ compiler", "apt install g++")
    workspace.build(CXX="g++-99").fails(3, "CXX", "g++-99")
    workspace.build("-DCMAKE_CXX_COMPILER=g++-99").fails(3, "CMAKE_CXX_COMPILER", "g++-99")
    assert not workspace.tree.exists()


def test_a_compiler_that_does_not_work(workspace):
    compiler = script(workspace.folder / "broken", "echo 'cannot execute cc1plus' >&2; exit 1")
    workspace.build(CXX=compiler).fails(3, "Install GCC", "build.log")
    assert "cannot execute cc1plus" in workspace.log()
    workspace.build("--no-smoke").ok()


def test_a_compiler_that_runs_out_of_memory(workspace):
    complaint = "echo 'c++: fatal error: Killed signal terminated program cc1plus'; exit 1"
    text = f'case "$*" in *plugin.cc) {complaint};; esac\nexec c++ "$@"'
    workspace.build(CXX=script(workspace.folder / "hungry", text)).fails(3, "lower --jobs")


def test_a_provider_for_another_platform(workspace):
    replace(workspace.provider / "provider.toml", host_platform(), "macos-aarch64")
    workspace.build().fails(3, f"does not support {host_platform()}", "macos-aarch64")
    flags = ["--provider-path", "providers", "--providers", "all", "--dry-run", "--json"]
    assert "tiny" not in workspace.epforge("build", *flags).ok().json()["providers"]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("import no_such_module", "no_such_module"),
        ("def broken(", "SyntaxError"),
        ("del find_runtime", "lacks find_runtime"),
        ("def add_arguments(parser): parser.add_argument('--jobs')", "flag that is taken"),
    ],
)
def test_a_broken_sdk_module(workspace, text, words):
    with appended(workspace.provider / "sdk.py", text):
        workspace.build().fails(2, words)


def test_an_unforeseen_error_has_a_traceback_only_on_request(workspace):
    with appended(workspace.provider / "sdk.py", "def find_sdk(options): return 1 / 0"):
        brief, full = workspace.build(), workspace.build(EPFORGE_TRACEBACK=1)
    assert brief.status == 1
    assert "ZeroDivisionError at" in brief.stderr
    assert "Traceback" not in brief.stderr
    assert "Traceback" in full.stderr


def test_an_incomplete_or_repeated_provider(workspace):
    other = workspace.add_provider("other")
    twin = shutil.copytree(other, workspace.folder / "elsewhere/other")
    workspace.build("--provider-path", twin).fails(2, "Both", other, twin)
    (other / "sdk.py").unlink()
    workspace.build().fails(2, other, "has no sdk.py")


@pytest.mark.parametrize(
    ("file", "text", "words"),
    [
        ("edition.cc", "int f() { return oops; }\n" * 50, ["edition.cc:6:", "oops"]),
        ("edition.cc", '#include "absent.h"', ["edition.cc:6:", "absent.h"]),
        ("edition.cc", 'extern "C" void ReleaseEpFactory() {}', ["multiple definition"]),
        ("symbols.txt", "not a name", ["symbols.txt:5"]),
        ("CMakeLists.txt", "no_such_command()", ["CMakeLists.txt:", "no_such_command"]),
    ],
    ids=["compile", "include", "link", "list", "cmake"],
)
def test_an_error_in_the_source_is_shown_and_can_be_mended(built, file, text, words):
    with appended(built.provider / file, text):
        built.build().fails(1, *words, built.tree / "build.log")
        assert words[-1] in built.log()
        assert built.report()["status"] == "failed"
        built.smoke().fails(2, "no finished build")
    built.build("--no-smoke").ok()


@pytest.mark.parametrize("damage", [b"", b"[1]", b'{"other": 1}'])
def test_damaged_private_files_are_made_anew(built, damage):
    for path in (built.tree / ".epforge").glob("*.json"):
        path.write_bytes(damage)
    built.smoke().fails(2, "no finished build")
    built.build("--no-smoke").ok()


def test_the_c_locale_copes_with_chinese_paths(built):
    built.edit()
    assert "passed" in built.build(LC_ALL="C").ok().stdout
