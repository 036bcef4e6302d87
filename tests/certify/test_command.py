"""`epforge certify` on the CANN emulator, with faults planted in it."""

import json
import os
import shutil

import pytest
from explain.support import epforge, save
from support.models import dense_layer

from epforge.build.providers import open_provider
from epforge.certify.device import open_device
from epforge.certify.order import Order
from epforge.conformance.groups import Selection, run_group
from epforge.runtime.built import read_built_providers
from epforge.sdk import Certification, HostError, Runtime
from epforge.smoke.plugin import Plugin, load_plugin

pytestmark = pytest.mark.emulated

FAULT = "EPFORGE_CANN_EMULATOR_WRONG_RESULT"
LIBRARY_DIR = "EPFORGE_CANN_LIBRARY_DIR"


@pytest.fixture
def cann(build_dir):
    return read_built_providers(build_dir).get("cann") or pytest.skip("cann was not built")


@pytest.fixture
def run(cann, build_dir, tmp_path):
    def run(command, *words, **variables):
        variables[LIBRARY_DIR] = str(build_dir / "emulator/cann")
        flags = ["--build-dir", build_dir, "--providers", "cann"]
        return epforge(command, *words, *flags, cwd=tmp_path, **variables)

    return run


def test_a_planted_fault_is_named_and_reproduced_and_nobody_is(run, tmp_path):
    model = save(dense_layer(), tmp_path, f"zhang3 on {os.uname().nodename}.onnx")
    flags = ["--groups", "Relu,Neg", "--model", model, "--no-bench", "--out", "r.json"]
    done = run("certify", *flags, USER="zhang3", **{FAULT: "aclnnRelu"})
    assert done.status == 1, done.stderr
    assert done.stdout.splitlines()[-2].endswith("failures, in Relu")
    assert done.stdout.endswith("(emulated)\n")

    report = json.loads((tmp_path / "r.json").read_bytes())
    assert (report["status"], report["ran_on"]) == ("failed", "emulated")
    assert report["conformance"]["Neg"]["accepted"] > 0
    assert not report["conformance"]["Neg"]["failures"]
    assert len(report["failures"]) == 1 + len(report["conformance"]["Relu"]["failures"])
    for failure in report["failures"]:
        assert failure["operator"] == "Relu"
        assert (tmp_path / "r-reproducers" / failure["reproducer"] / "reproducer.onnx").exists()
    assert "device nodes" in [check["name"] for check in report["doctor"]]

    for text in ((tmp_path / name).read_text() for name in ("r.json", "r.md")):
        assert "emulated" in text
        for secret in ("zhang3", f"on {os.uname().nodename}", f"{os.environ['HOME']}/"):
            assert secret not in text


def test_an_emulator_that_passes_for_a_device_is_still_no_hardware(cann, build_dir, tmp_path):
    for library in (build_dir / "emulator/cann").glob("*.so"):  # Without its marker.
        shutil.copy(library, tmp_path)
    runtime = Runtime("hardware", "1 x Ascend910B3", {LIBRARY_DIR: str(tmp_path)})
    facts = open_provider(cann.directory), cann.library, runtime, [], 300, None
    assert open_device(Order(*facts), Certification())[0].runtime.kind == "emulated"
    with pytest.raises(HostError, match="a stand-in"):
        open_device(Order(*facts, require_device=True), Certification())


@pytest.mark.parametrize(
    ("flags", "status", "words"),
    [
        (["--library", "lib.so", "--out", "./lib.so"], 2, "would overwrite the input"),
        (["--require-device"], 3, "no hardware"),
    ],
)
def test_a_refusal_leaves_the_last_report(run, tmp_path, flags, status, words):
    for name in ("r.json", "lib.so"):
        (tmp_path / name).write_text("before")
    run("certify", "--out", "r.json", *flags).fails(status, words)
    assert {path.read_text() for path in tmp_path.iterdir()} == {"before"}


@pytest.mark.parametrize(("types", "may_leave"), [(["float"], True), (["float", "float16"], False)])
def test_a_network_is_whole_if_the_provider_says_that_it_has_the_operators(
    cann, monkeypatch, types, may_leave
):
    class Shy(Plugin):
        def build_info(self):
            return {"operators": {"Add": types, "Relu": types}}

        def open(self, model, **settings):
            return super().open(model, **settings | {"options": {"exclude_ops": "Relu"}})

    for name, value in cann.runtime.environment.items():
        monkeypatch.setenv(name, value)
    plugin = Shy(**vars(load_plugin(cann.library, cann.provider_name)))
    tally = run_group(plugin, "networks", Selection("add_relu-float16"))
    assert (tally.accepted.total(), "fell back" in str(tally.failures)) == (
        may_leave,
        not may_leave,
    )
