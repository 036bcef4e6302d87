"""./nox, the environment that it keeps, and its sessions."""

import json
import os
import re
import shutil
import signal
import sys
import zipfile

import pytest
from orchestrator.support import ROOT, copy_checkout, replace, script, write_tests

NOX = ROOT / "nox"
PINS = '[project]\ndependencies = []\n[dependency-groups]\nnox = ["nox==1"]\n'


def write_stand_in_for_nox(folder, version):
    """A wheel that prints its version and arguments, so that these tests need no index."""
    info = f"nox-{version}.dist-info"
    with zipfile.ZipFile(folder / f"nox-{version}-py3-none-any.whl", "w") as wheel:
        wheel.writestr("nox/__main__.py", f"import sys; print({version}, *sys.argv[3:], sep='|')")
        wheel.writestr(f"{info}/METADATA", f"Metadata-Version: 2.1\nName: nox\nVersion: {version}")
        wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true")
        wheel.writestr(f"{info}/RECORD", "")


@pytest.fixture
def checkout(workspace, tmp_path):
    """One that has never been run, for a user whose pip.conf names a folder of wheels."""
    folder = copy_checkout(workspace.folder / "源码 clone")
    (folder / "pyproject.toml").write_text(PINS)
    write_stand_in_for_nox(tmp_path, 1)
    (tmp_path / "pip.conf").write_text(f"[global]\nno-index = true\nfind-links = {tmp_path}\n")
    workspace.environment = {
        name: value for name, value in workspace.environment.items() if not name.startswith("PIP_")
    }
    workspace.environment["PIP_CONFIG_FILE"] = str(tmp_path / "pip.conf")
    workspace.environment["EPFORGE_PYTHON"] = os.path.realpath(sys.executable)
    return folder


def test_the_pinned_nox_is_installed_once_and_follows_its_pin(workspace, checkout, tmp_path):
    command = [checkout / "nox", "-s", "a b", "中文"]
    with workspace.start(*command) as one, workspace.start(*command) as other:
        results = [one.finish().ok(), other.finish().ok()]
    assert [done.stdout for done in results] == ["1|-s|a b|中文\n"] * 2
    assert sum("Installing" in done.stderr for done in results) == 1
    assert workspace.run(*command, EPFORGE_PYTHON="").ok().stderr == ""

    replace(checkout / "pyproject.toml", "nox==1", "nox==2")
    workspace.run(checkout / "nox").fails(3, "pip failed", "pip config")
    write_stand_in_for_nox(tmp_path, 2)
    assert workspace.run(checkout / "nox").ok().stdout == "2\n"


def test_the_run_after_a_killed_install_succeeds(workspace, checkout):
    with workspace.start(checkout / "nox") as process:
        process.wait_until((checkout / ".nox/env/bin/python").exists)
        process.signal_group(signal.SIGKILL)
    assert workspace.run(checkout / "nox").ok().stdout == "1\n"


def test_a_python_that_is_too_old_or_absent(workspace, checkout):
    old = script(workspace.folder / "old python", '[ "$1" = --version ] && echo Python 3.9.2')
    workspace.run(checkout / "nox", EPFORGE_PYTHON=old).fails(3, "3.11 or later", "Python 3.9.2")

    (workspace.folder / "dirname").symlink_to(shutil.which("dirname"))
    done = workspace.run(checkout / "nox", EPFORGE_PYTHON="", PATH=workspace.folder)
    done.fails(3, "python3 is not installed")


def test_a_checkout_with_a_colon_is_told_why(workspace, checkout):
    moved = checkout.rename(workspace.folder / "a:b")
    workspace.run(moved / "nox").fails(3, "':'", moved, "Move the checkout")


def test_a_session_is_the_command_in_the_users_folder(workspace):
    flags = [*workspace.build_flags(), "--build-dir", "here", "--dry-run", "--json"]
    plan = workspace.run(NOX, "-s", "build", "--", *flags).ok().json()
    assert str(workspace.folder / "here") in plan["commands"][0]
    workspace.run(NOX, "-s", "build", "--", *flags, "--providers", "can").fails(2, "mean cann?")
    workspace.run(NOX, "-s", "build", "--", *flags, CXX="g++-99").fails(3, "g++-99")


def test_every_command_is_a_session(workspace):
    commands = {path.stem for path in (ROOT / "src/epforge/cli/commands").glob("[a-z]*.py")}
    shown = workspace.run(NOX, "--list").ok().stdout
    assert [name for name in (*commands, "lint", "tests") if f" {name} -> " not in shown] == []


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM], ids=["Ctrl-C", "terminate"])
def test_a_signal_to_nox_stops_the_build(workspace, number):
    with (workspace.provider / "sdk.py").open("a") as file:
        file.write("import time\ndef find_sdk(_): Path('reached').touch(); time.sleep(600)\n")
    with workspace.start(NOX, "-s", "build", "--", *workspace.build_flags()) as process:
        process.wait_until((workspace.folder / "reached").exists)
        (process.signal_group if number == signal.SIGINT else process.popen.send_signal)(number)
        done = process.finish()
    assert done.status == 128 + number
    assert done.stderr.endswith("epforge: interrupted\n")


INNER_TESTS = """
import json, os, pathlib, pytest

@pytest.mark.native
def test_native(plugin):
    maps = pathlib.Path("/proc/self/maps").read_text()
    seen = {"asan": "libasan" in maps, "library": str(plugin.library)}
    pathlib.Path(__file__).with_name("seen.json").write_text(json.dumps(seen))

@pytest.mark.emulated
def test_emulated(): pass

def test_other(): pass
"""


@pytest.mark.parametrize(
    ("flags", "counts"),
    [
        (["--sanitize", "address"], "1 passed, 2 deselected"),
        (["--require-device", "--tiny-runtime", "hardware"], "2 passed, 1 deselected"),
    ],
    ids=["sanitize", "require-device"],
)
def test_the_tests_session_hands_its_flags_on(workspace, flags, counts):
    done = run_tests_session(workspace, *flags, write_tests(workspace, INNER_TESTS))
    assert counts in done.ok().stdout
    seen = json.loads((workspace.folder / "seen.json").read_text())
    assert seen == {"asan": "address" in flags, "library": str(workspace.library)}


OVERRUN = """
import pytest
from epforge.models import generate

@pytest.mark.native
def test_overrun(plugin):
    network = generate("matmul")
    plugin.open(network.model).run(network.feeds())
"""


def test_the_tests_session_shows_a_sanitizers_report(workspace):
    tests = write_tests(workspace, OVERRUN)
    done = run_tests_session(workspace, "--sanitize", "address", "--tiny-fault", "overrun", tests)
    assert done.status == 1
    assert re.search(r"heap-buffer-overflow.*plugin\.cc", done.stderr, re.DOTALL)


def test_the_tests_session_takes_a_path_after_the_providers(workspace):
    done = run_tests_session(workspace, "--providers", "tiny", write_tests(workspace, INNER_TESTS))
    assert "3 passed" in done.ok().stdout


def test_the_tests_session_certifies_no_emulator(workspace):
    run_tests_session(workspace, "--require-device", "absent.py").fails(3, "no hardware")


def run_tests_session(workspace, *flags):
    return workspace.run(
        *(NOX, "-s", "tests", "--", "--providers", "tiny", "--provider-path", workspace.provider),
        *("--build-dir", workspace.tree, "--ort-include", workspace.headers, *flags),
    )
