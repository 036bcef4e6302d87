"""A team's own provider and operators, from epforge's wheel to theirs, as the manual has it."""

import json
import os
import sys
import tarfile
import zipfile

import pytest
from new.manual import blocks
from orchestrator.support import copy_checkout, replace
from release.support import run_long, the_one

from epforge.runtime.interpreters import OLDEST_ORT, newest_ort

pytestmark = pytest.mark.release

USE = """
import epforge_myops, epforge_mynpu, numpy, onnx, onnxruntime

model = onnx.parser.parse_model('''<ir_version: 10, opset_import: ["": 17, "myops": 1]>
    model (float[3] x) => (float[3] y) { a = Relu(x) b = myops.Cube(a) y = Add(b, x) }''')
options = onnxruntime.SessionOptions()
options.add_session_config_entry("session.record_ep_graph_assignment_info", "1")
options.add_provider_for_devices(epforge_mynpu.register(), {})
epforge_myops.register(options)
session = onnxruntime.InferenceSession(model.SerializeToString(), options, enable_fallback=0)
print(session.run(None, {"x": numpy.float32([-1, 2, 3])})[0].tolist())
parts = session.get_provider_graph_assignment_info()
print(sorted(n.op_type for p in parts if "Mynpu" in p.ep_name for n in p.get_nodes()))
"""

CONSUMER = """
cmake_minimum_required(VERSION 3.25)
project(app C)
find_package(epforge_mynpu 2.3.4 EXACT REQUIRED)
file(GENERATE OUTPUT backend CONTENT $<TARGET_FILE:epforge::onnxifi-mynpu>)
"""

LICENSE = "(LicenseRef-Proprietary) AND MIT"


@pytest.fixture(scope="module")
def team(new_user):
    """Has an empty folder, and an environment into which only epforge's wheel was installed."""
    team = new_user()
    checkout, venv = copy_checkout(team.folder / "checkout"), team.folder / "venv"
    run_long(team, sys.executable, "-m", "build", "--no-isolation", "--wheel", checkout).ok()
    run_long(team, sys.executable, "-m", "venv", venv).ok()
    run_long(
        team, venv / "bin/pip", "install", "--no-compile", the_one(checkout, "dist/*.whl")
    ).ok()
    team.environment["PATH"] = os.pathsep.join([str(venv / "bin"), *os.get_exec_path()])
    team.environment["ORT_DISABLE_TELEMETRY"] = "1"
    team.folder /= "empty"
    team.folder.mkdir()
    return team


def shell(team, commands):
    return run_long(team, "sh", "-ec", commands)


@pytest.fixture(scope="module")
def released(team):
    """The folders of the two releases."""
    for page, name in [("new-provider.md", "mynpu"), ("custom-ops.md", "myops")]:
        shell(team, blocks(page, "sh")[0]).ok()
        (team.folder / "dist").rename(team.folder / name)
    return team.folder / "mynpu", team.folder / "myops"


def test_the_two_wheels_work_together(team, released):
    wheels = [the_one(folder, "*.whl") for folder in released]
    run_long(team, "pip", "install", "--no-index", *wheels).ok()
    printed = run_long(team, "python", "-c", USE).ok().stdout
    assert printed.splitlines() == ["[-1.0, 10.0, 30.0]", "['Add', 'Relu']"]


@pytest.fixture(scope="module")
def second(team, released):
    """The provider's next release, with an ONNXIFI backend. Its artifacts, and their files."""
    replace(team.folder / "providers/mynpu/provider.toml", '"0.1.0"', '"2.3.4"')
    (team.folder / "providers/mynpu/LICENSE.txt").write_text("All rights reserved.")
    package = "epforge package --providers mynpu --onnxifi --previous mynpu --json"
    artifacts = shell(team, package).ok().json()["artifacts"]
    return artifacts, {each["kind"]: team.folder / "dist" / each["file"] for each in artifacts}


def test_a_release_has_the_teams_version_and_licence(team, second):
    _, files = second
    assert all("-2.3.4" in path.name for path in files.values())
    with zipfile.ZipFile(files["wheel"]) as wheel:
        info = zipfile.Path(wheel, "epforge_mynpu-2.3.4.dist-info/")
        assert f"License-Expression: {LICENSE}\n" in (info / "METADATA").read_text()
        assert (info / "licenses/licenses/epforge-mynpu/LICENSE.txt").exists()
    stated = json.loads((team.folder / "dist/sbom.cdx.json").read_bytes())["components"][0]
    assert (stated["version"], stated["licenses"]) == ("2.3.4", [{"expression": LICENSE}])


def test_an_onnxifi_backend_is_released_beside_its_provider(team, second):
    artifacts, files = second
    backend = artifacts[-1]["onnxifi"]
    assert len(backend["exports"]) == 17
    tests = {test["onnxruntime"]: test["status"] for test in backend["tests"]}
    assert tests == {OLDEST_ORT: "passed", newest_ort(): "passed"}
    with tarfile.open(files["debug"]) as debug:
        assert any(backend["library"]["build_id"][2:] in name for name in debug.getnames())

    run_long(team, "tar", "-xf", files["tarball"]).ok()
    listed = shell(team, "epforge list --onnxifi epforge-mynpu-*/lib").ok().stdout
    assert "EpforgeMynpuExecutionProvider  2.3.4" in listed

    (team.folder / "CMakeLists.txt").write_text(CONSUMER)
    prefix = the_one(team.folder, "epforge-mynpu-*")
    run_long(team, "cmake", "-G", "Ninja", "-B", "app", f"-DCMAKE_PREFIX_PATH={prefix}").ok()
    assert (team.folder / "app/backend").read_text() == str(prefix / "lib/libonnxifi-mynpu.so")
