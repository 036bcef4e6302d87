"""Punctuation in the path of a checkout, a compiler or its cache works, or is refused at once."""

import os
import shlex
import shutil

import pytest
from orchestrator.support import appended, copy_checkout, needs, script

pytestmark = needs("ccache")


@pytest.fixture
def calls(workspace):
    """Puts the real ccache first on PATH, behind a script. Returns each call's base folder."""
    log = workspace.folder / "calls"
    log.touch()
    record = f'echo "$CCACHE_BASEDIR" >>{shlex.quote(str(log))}'
    script(
        workspace.folder / "ccache", f'{record}\nexec {shlex.quote(shutil.which("ccache"))} "$@"'
    )
    workspace.environment["PATH"] = os.pathsep.join([str(workspace.folder), os.environ["PATH"]])
    workspace.environment.pop("CCACHE_BASEDIR", None)
    return lambda: set(log.read_text(encoding="utf-8").splitlines())


@pytest.mark.parametrize(
    ("name", "is_base"),
    [("a!#%&'()+,=@[]^{}~b", True), ("$5", False), ("$HOME", False), ("a:b", False)],
)
def test_a_checkout_builds_with_ccache(workspace, calls, name, is_base):
    # With the tree inside it, the base folder does not depend on where these tests lie.
    checkout = copy_checkout(workspace.folder / name)
    workspace.tree = checkout / "build"
    (workspace.folder / "sources").symlink_to(checkout / "src")  # PYTHONPATH cannot have a colon.
    workspace.build("--no-smoke", PYTHONPATH=workspace.folder / "sources").ok()
    assert (workspace.tree / "lib/libepforge_tiny.so").is_file()
    assert calls() == {str(checkout) if is_base else ""}


@pytest.mark.parametrize(
    ("program", "odd"), [("c++", "="), ("ccache", "="), ("ccache", ";"), ("ccache", "[")]
)
def test_a_cache_that_cannot_work_is_left_out_unless_it_is_named(workspace, calls, program, odd):
    folder = workspace.folder / f"a{odd}b"
    folder.mkdir()
    (folder / program).symlink_to(shutil.which(program, path=workspace.environment["PATH"]))
    variables = {"PATH": os.pathsep.join([str(folder), workspace.environment["PATH"]]), "CXX": ""}
    named = workspace.build("--launcher", "ccache", **variables)
    named.fails(2, repr(odd), folder, "--launcher none")
    workspace.build("--no-smoke", **variables).ok()
    assert calls() == set()


def test_a_compiler_that_cmake_would_misread_is_refused(workspace):
    compiler = script(workspace.folder / "g${x}", 'exec c++ "$@"')
    workspace.build(CXX=compiler).fails(2, "'${'", compiler)
    assert not workspace.tree.exists()


def test_libraries_are_linked_from_folders_with_commas(workspace):
    sdk, workspace.tree = workspace.folder / "sdk,1", workspace.folder / "out,2"
    sdk.mkdir()
    (sdk / "vendor.cc").write_text("int Vendor() { return 1; }\n")
    workspace.run(
        "c++",
        "-shared",
        "-fPIC",
        sdk / "vendor.cc",
        "-o",
        sdk / "libvendor.so",
        "-Wl,-soname,libvendor.so",
    ).ok()
    linking = f"""
        add_library(helper SHARED "{sdk}/vendor.cc")
        install(TARGETS helper EXPORT ${{target}})
        target_link_options(${{target}} PRIVATE LINKER:--no-as-needed)
        target_link_libraries(${{target}} PRIVATE helper "{sdk}/libvendor.so")"""
    with appended(workspace.provider / "CMakeLists.txt", linking):
        workspace.build().ok()
    assert b"libvendor.so" in (workspace.tree / "lib/libepforge_tiny.so").read_bytes()
