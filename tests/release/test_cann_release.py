"""The real release, made by one command in a fresh clone, and used as its users use it."""

import json
import re
import shutil
import sys
import zipfile

import pytest
from orchestrator.support import ROOT, needs
from release.support import MACHINE, TARGETS, digests, library_in, run_long, the_one

from epforge import __version__
from epforge.base.locations import host_platform
from epforge.models.builder import GraphBuilder
from epforge.runtime.interpreters import OLDEST_ORT, newest_ort
from epforge.sdk.toolchain import find_cmake, find_ninja

pytestmark = pytest.mark.release

NAME = "EpforgeCannExecutionProvider"
STEM = f"epforge-cann-{__version__}-{host_platform()}"


def wheel_for(release, target):
    return the_one(release, f"*_{target.removeprefix('linux-')}.whl")


def test_the_folder_has_every_artifact_and_their_checksums(release, user):
    expected = {
        "SHA256SUMS",
        "manifest.json",
        "sbom.cdx.json",
        f"epforge_cann-{__version__}.tar.gz",
    }
    for target in TARGETS:
        machine = target.removeprefix("linux-")
        expected |= {
            f"epforge_cann-{__version__}-py3-none-manylinux_2_17_{machine}.whl",
            f"epforge-cann-{__version__}-{target}.tar.gz",
            f"epforge-cann-{__version__}-{target}-debug.tar.gz",
        }
    assert set(digests(release)) == expected
    checked = user.run("env", "-C", release, "sha256sum", "--check", "--strict", "SHA256SUMS").ok()
    assert len(checked.stdout.splitlines()) == len(expected) - 1


def test_two_clones_give_the_same_bytes(release, release_from):
    other = release_from(
        "另一个 clone/deeper", umask=0o077, TZ="Asia/Shanghai", CXXFLAGS="-O0", LC_ALL="C"
    )
    assert digests(other) == digests(release)


@pytest.mark.parametrize("target", TARGETS)
def test_a_wheel_is_small_portable_and_has_only_the_provider(release, user, target):
    wheel = wheel_for(release, target)
    assert wheel.stat().st_size < 2_000_000
    verdict = user.run(sys.executable, "-m", "auditwheel", "show", "--json", wheel).ok().json()
    assert int(re.match(r"manylinux_2_(\d+)", verdict["overall_tag"])[1]) <= 17
    assert not verdict["external_libs"]

    with zipfile.ZipFile(wheel) as archive:
        names = archive.namelist()
        metadata = archive.read(f"epforge_cann-{__version__}.dist-info/METADATA").decode()
    module = ROOT / "src/epforge/release/module"
    assert {name for name in names if ".dist-info/" not in name} == {
        *(f"epforge_cann/{path.relative_to(module)}" for path in module.rglob("*.py")),
        "epforge_cann/facts.json",
        "epforge_cann/libepforge_cann.so",
        "epforge_cann/py.typed",
    }
    for licence in ("licenses/LICENSE", "onnxruntime/LICENSE", "COPYING3", "LIBRARY.EXCEPTION"):
        assert any(name.endswith(licence) for name in names)
    assert "Requires-Dist" not in metadata

    (user.folder / "library").write_bytes(library_in(wheel))
    described = user.run("readelf", "--dynamic", "--sections", "library").ok().stdout
    assert not re.search(r"RPATH|RUNPATH|libstdc\+\+|\.symtab|\.debug_", described)
    assert str(release.parent).encode() not in library_in(wheel)


def test_the_manifest_says_where_each_wheel_was_tested(release):
    artifacts = json.loads((release / "manifest.json").read_bytes())["artifacts"]
    assert {each["file"]: each["sha256"] for each in artifacts}.items() <= digests(release).items()
    wheels = {each["target"]: each for each in artifacts if each["kind"] == "wheel"}
    assert list(wheels) == TARGETS
    for target, wheel in wheels.items():
        assert wheel["built_against"]["sdk"]["kind"] == "stub"
        assert [test["onnxruntime"] for test in wheel["tests"]] == [OLDEST_ORT, newest_ort()]
        for test in wheel["tests"]:
            assert test["status"] == "passed"
            assert test["models"] == [
                "resnet",
                "vgg",
                "matmul",
                "distilbert",
                "decoder",
                "lstm",
                "quantized",
            ]
            assert test["qemu"] == (target != host_platform())
            assert test["ran_on"] == "emulated" or not test["qemu"]


def test_the_sbom_is_valid_cyclonedx(release):
    # Only the session that runs this test installs it.
    from cyclonedx.schema import SchemaVersion
    from cyclonedx.validation.json import JsonStrictValidator

    text = (release / "sbom.cdx.json").read_text(encoding="utf-8")
    assert JsonStrictValidator(SchemaVersion.V1_6).validate_str(text) is None
    sbom = json.loads(text)
    needs_of = {each["ref"]: each["dependsOn"] for each in sbom["dependencies"]}
    assert any("libstdc++" in ref for ref in needs_of[wheel_for(release, TARGETS[0]).name])
    known = {each["bom-ref"] for each in sbom["components"]}
    assert known == {*needs_of, *(ref for refs in needs_of.values() for ref in refs)}


RUN_RELU = """
import sys, numpy, onnxruntime, epforge_cann
options = onnxruntime.SessionOptions()
options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
options.add_provider_for_devices(epforge_cann.register()[:1], {})
session = onnxruntime.InferenceSession(sys.argv[1], options, enable_fallback=0)
print(session.run(None, {"x": numpy.array([-1, 2], "float32")})[0].tolist())
print(epforge_cann.InferenceSession(sys.argv[1]).placement)
"""
PLACED = "1 of 1 node on an emulated Ascend910B3, in 1 partition."
UNEDITED = """
import onnxruntime
onnxruntime.InferenceSession("relu.onnx", providers=["CANNExecutionProvider"])
"""


@pytest.mark.parametrize("pattern", [f"*_{MACHINE}.whl", "epforge_cann-*.tar.gz"])
def test_pip_installs_it_and_a_model_runs(release, user, pattern):
    g = GraphBuilder("relu", opset=17)
    g.output(g.op("Relu", g.input("x", [2])))
    (user.folder / "relu.onnx").write_bytes(g.model().SerializeToString())
    emulator = release.parent / f"build/package/release/cann/{host_platform()}/build/emulator/cann"
    python = user.folder / "venv/bin/python"
    user.run(sys.executable, "-m", "venv", "venv").ok()
    run_long(user, python, "-m", "pip", "install", the_one(release, pattern)).ok()

    missing = user.run(python, "-c", "import epforge_cann; epforge_cann.register()")
    assert f"ImportError: {NAME} needs ONNX Runtime, which is missing" in missing.stderr
    assert "No module named 'epforge'" in user.run(python, "-c", "import epforge").stderr
    user.run(python, "-m", "pip", "install", f"onnxruntime=={OLDEST_ORT}").ok()
    done = user.run(python, "-c", RUN_RELU, "relu.onnx", EPFORGE_CANN_LIBRARY_DIR=emulator)
    assert done.ok().stdout == f"[0.0, 2.0]\n{PLACED}\n"
    (user.folder / "app.py").write_text(UNEDITED)
    done = user.run(python, "-m", "epforge_cann", "app.py", EPFORGE_CANN_LIBRARY_DIR=emulator)
    assert f"epforge_cann: relu.onnx: {PLACED}" in done.ok().stderr


CONSUMER = """
cmake_minimum_required(VERSION 3.16)
project(consumer C)
find_package(epforge_cann @VERSION@ REQUIRED)
get_target_property(name epforge::cann EPFORGE_PROVIDER_NAME)
add_executable(consumer main.c)
target_compile_definitions(consumer PRIVATE
  LIBRARY="$<TARGET_FILE:epforge::cann>" NAME="${name}")
target_link_libraries(consumer PRIVATE ${CMAKE_DL_LIBS})
"""
MAIN = """
#include <dlfcn.h>
#include <stdio.h>
int main(void) {
  const char* (*describe)(void) = dlsym(dlopen(LIBRARY, RTLD_NOW), "EpforgeGetBuildInfo");
  return printf("%s\\n%s", NAME, describe()) < 0;
}
"""


def test_a_c_program_finds_the_tarballs_library_through_cmake(release, user):
    shutil.unpack_archive(release / f"{STEM}.tar.gz", user.folder)
    library = user.folder / STEM / "lib/libepforge_cann.so"
    assert library.read_bytes() == library_in(wheel_for(release, host_platform()))
    assert set(digests(user.folder / STEM / "licenses/onnxruntime")) == {"LICENSE"}

    (user.folder / "CMakeLists.txt").write_text(CONSUMER.replace("@VERSION@", __version__))
    (user.folder / "main.c").write_text(MAIN)
    defines = [f"-DCMAKE_PREFIX_PATH={user.folder / STEM}", f"-DCMAKE_MAKE_PROGRAM={find_ninja()}"]
    user.run(find_cmake(), "-S.", "-Bout", "-GNinja", *defines).ok()
    user.run(find_cmake(), "--build", "out").ok()
    name, info = user.run(user.folder / "out/consumer").ok().stdout.splitlines()
    assert name == NAME
    assert json.loads(info)["version"] == __version__


@needs("gdb")
def test_a_debugger_finds_the_symbols_of_the_wheels_library(release, user):
    shutil.unpack_archive(release / f"{STEM}-debug.tar.gz", user.folder)
    (user.folder / "library").write_bytes(library_in(wheel_for(release, host_platform())))
    question = ["gdb", "-batch", "-nx", "-ex", "info line CreateEpFactories", "library"]
    assert "entry_points.cc" not in user.run(*question).stdout
    answer = user.run(*question, "-iex", f"set debug-file-directory {user.folder / STEM}-debug")
    assert "/epforge/source/providers/common/ort/entry_points.cc" in answer.stdout
