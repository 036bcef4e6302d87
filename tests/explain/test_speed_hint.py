"""A chip's faster and less exact option is mentioned, and is judged as what it is."""

import json
from dataclasses import asdict

import pytest
from explain.support import epforge, model_result, save

from epforge.models import generate
from epforge.verify.result import SmokeResult

pytestmark = pytest.mark.emulated

FAST = "precision_mode=allow_fp32_to_fp16"


@pytest.fixture
def on_chip(emulated, build_dir, tmp_path):
    """Runs a command on an emulated chip. It may use model.onnx."""
    save(generate("matmul").model, tmp_path)

    def run(chip, *words):
        flags = ["--providers", "cann", "--build-dir", build_dir, "--soc", chip]
        library_dir = str(build_dir / "emulator/cann")
        return epforge(*words, *flags, cwd=tmp_path, EPFORGE_CANN_LIBRARY_DIR=library_dir)

    return run


@pytest.mark.parametrize("command", [["explain"], ["smoke", "--model"]], ids=" ".join)
def test_the_option_is_named_once_to_those_who_have_not_chosen(on_chip, command):
    def mentions(chip, *flags):
        return on_chip(chip, *command, "model.onnx", *flags).ok().stdout.count(FAST)

    assert mentions("Ascend310P3") == 1
    assert mentions("Ascend310P3", "--option", FAST) == 0
    assert mentions("Ascend910B3") == 0


def test_the_named_option_has_the_tolerance_of_float16(on_chip):
    def tolerance(option):
        done = on_chip(
            "Ascend310P3", "smoke", "--model", "model.onnx", "--option", option, "--json"
        )
        return model_result(done.ok())["tolerance"]

    assert tolerance(FAST) == pytest.approx(2e-2)


def test_a_fault_is_not_put_down_to_an_option(emulated, tmp_path):
    flags = ["--model", save(generate("resnet").model, tmp_path), "--option", "exclude_ops=Celu"]
    assert "recision" not in emulated("aclnnMaxPool", *flags).fails(1, "MaxPool node").stderr


def test_a_result_from_before_there_were_hints_is_read():
    stored = json.loads(json.dumps(asdict(SmokeResult("passed", "emulated"))))
    del stored["speed_hint"]
    assert SmokeResult.from_dict(stored).speed_hint == ""
