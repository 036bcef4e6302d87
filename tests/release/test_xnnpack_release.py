"""The XNNPACK provider's release, which carries other projects' code."""

import json
import shutil
import sys
import zipfile

import pytest
from orchestrator.support import EPFORGE, script
from release.support import TARGETS, library_in, run_long, the_one

from epforge.base.locations import cache_dir, host_platform
from epforge.models import generate

pytestmark = pytest.mark.release

LINKED = {"xnnpack", "cpuinfo", "pthreadpool", "fxdiv"}


@pytest.fixture(scope="module")
def release(new_user):
    engineer = new_user()
    flags = ["--providers", "xnnpack", "--target", ",".join(TARGETS)]
    run_long(engineer, *EPFORGE, "package", *flags).ok()
    return engineer.folder / "dist"


@pytest.mark.parametrize("target", TARGETS)
def test_a_wheel_is_tested_and_credits_what_it_links(release, target):
    wheel = the_one(release, f"*_{target.removeprefix('linux-')}.whl")
    with zipfile.ZipFile(wheel) as archive:
        licensed = {name.split("/")[-2] for name in archive.namelist() if name.endswith("/LICENSE")}
    assert licensed >= LINKED
    assert str(cache_dir()).encode() not in library_in(wheel)

    sbom = json.loads((release / "sbom.cdx.json").read_bytes())
    [inside] = (each["dependsOn"] for each in sbom["dependencies"] if each["ref"] == wheel.name)
    listed = [each for each in sbom["components"] if each["bom-ref"] in inside]
    assert {each["name"] for each in listed if each["licenses"]} >= LINKED

    artifacts = json.loads((release / "manifest.json").read_bytes())["artifacts"]
    [tests] = (each["tests"] for each in artifacts if each["file"] == wheel.name)
    ran_on = "hardware" if target == host_platform() else "emulated"
    assert [(test["status"], test["ran_on"]) for test in tests] == [("passed", ran_on)] * 2


RUN = """
import numpy, onnxruntime, epforge_xnnpack
options = onnxruntime.SessionOptions()
options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
options.add_provider_for_devices(epforge_xnnpack.register()[:1], {})
feeds = {"images": numpy.random.default_rng(0).standard_normal((1, 3, 32, 32), "float32")}
ours = onnxruntime.InferenceSession("resnet.onnx", options, enable_fallback=0).run(None, feeds)
cpu = onnxruntime.InferenceSession("resnet.onnx").run(None, feeds)
numpy.testing.assert_allclose(ours, cpu, atol=1e-3)
"""


def test_pip_builds_the_sdist_and_a_model_runs(release, user):
    (user.folder / "resnet.onnx").write_bytes(generate("resnet").model.SerializeToString())
    python = user.folder / "venv/bin/python"
    user.run(sys.executable, "-m", "venv", "venv").ok()
    sdist = the_one(release, "epforge_xnnpack-*.tar.gz")
    run_long(user, python, "-m", "pip", "install", sdist, "onnxruntime").ok()
    user.run(python, "-c", RUN).ok()


def test_a_bundle_has_the_sources(user):
    user.run(*EPFORGE, "fetch", "--providers", "xnnpack", "--out", "bundle").ok()
    assert len(list((user.folder / "bundle/sdk/xnnpack").iterdir())) == len(LINKED)

    # Compiling is tested above. This compiler shows how far a host with no cache gets.
    refusal = '[ "$1" = --version ] || [ "$3" = -dM ] || { echo no compiling >&2; exit 1; }'
    compiler = script(user.folder / "c++", f'{refusal}\nexec {shutil.which("g++")} "$@"')
    flags = ["--providers", "xnnpack", "--offline", "bundle"]
    done = user.epforge("build", *flags, CXX=compiler, EPFORGE_CACHE_DIR=user.folder / "empty")
    assert "Building XNNPACK failed" in done.stderr
    assert "Downloading the sources" not in done.stderr
