"""Other people's packages, as pip installs them, on the oldest and the newest ONNX Runtime."""

import json
import os
import re
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
from applications.conftest import packages_of
from release.support import run_long

from epforge.base.files import fingerprint
from epforge.base.locations import cache_dir
from epforge.base.progress import Progress
from epforge.fetch.downloads import cached
from epforge.runtime.interpreters import OLDEST_ORT, newest_ort
from epforge.verify.compare import NETWORK_TOLERANCE, network_error

pytestmark = pytest.mark.release

CPU = "CPUExecutionProvider"


@pytest.fixture(params=[OLDEST_ORT, newest_ort()])
def install(request, workspace, tree):
    """Gives a function that runs Python with a provider's module and with other packages."""

    def install(provider, requirement):
        def fill(scratch):
            flags = ["--target", scratch / "packages", "--only-binary=:all:", "--no-compile"]
            pip = [sys.executable, "-m", "pip", "install"]
            run_long(workspace, *pip, *flags, requirement).ok()
            return scratch / "packages"

        name = f"application-{fingerprint(sys.version, requirement)[:12]}"
        packages = cached(cache_dir() / "python" / name, requirement, fill, Progress())
        path = os.pathsep.join(map(str, [packages_of(request.param), packages]))
        workspace.run(sys.executable, "-m", "venv", "--without-pip", "venv").ok()
        flags = ["--providers", provider, "--build-dir", tree, "--python", "venv"]
        workspace.epforge("develop", *flags).ok()
        shutil.copy(Path(__file__).with_name("witness.py"), workspace.folder)

        def python(*words):
            program = workspace.folder / "venv/bin/python"
            done = run_long(workspace, program, *words, PYTHONPATH=path).ok()
            testimony = json.loads((workspace.folder / "witness.json").read_bytes())
            assert testimony["onnxruntime"] == request.param
            return done, testimony["nodes"]

        return python

    return install


def offloaded(done):
    """The nodes that each session's line claims for the provider, and their total."""
    found = re.findall(r"^epforge_\w+: .*: (\d+) of (\d+) nodes on ", done.stderr, re.MULTILINE)
    return [(int(ours), int(total)) for ours, total in found]


LINES = ["Ascend 910B", "Total: 42.50"]
OCR = f"""
import witness
import json
from PIL import Image, ImageDraw, ImageFont
from rapidocr import RapidOCR

picture = Image.new("RGB", (256, 128), "white")
for row, line in enumerate({LINES}):
    place, font = (20, 16 + 56 * row), ImageFont.load_default(32)
    ImageDraw.Draw(picture).text(place, line, "black", font)
picture.save("picture.png")

result = RapidOCR(params={{"EngineConfig.onnxruntime.use_cann": True}})("picture.png")
print(json.dumps([result.txts, result.scores, result.boxes.tolist()]))
"""


def test_rapidocr_reads_a_picture_on_the_emulator(install, workspace):
    python = install("cann", "rapidocr==3.10.0")
    (workspace.folder / "ocr.py").write_text(OCR)
    alone, placed = python("ocr.py")
    assert [set(nodes) for nodes in placed] == [{CPU}] * 3

    done, placed = python("-m", "epforge_cann", "ocr.py")
    assert [set(nodes) for nodes in placed] == [{"EpforgeCannExecutionProvider"}] * 3
    assert offloaded(done) == [(nodes, nodes) for each in placed for nodes in each.values()]
    assert done.stderr.count("on an emulated Ascend") == 3
    assert "WARNING" not in done.stderr
    (texts, scores, boxes), expected = done.json(), alone.json()
    assert texts == expected[0] == LINES
    np.testing.assert_allclose(scores, expected[1], atol=1e-3)
    np.testing.assert_allclose(boxes, expected[2], atol=1)


EMBED = """
import witness
import json, sys
from optimum.onnxruntime import ORTModelForFeatureExtraction, pipeline
from transformers import AutoTokenizer

folder, *providers = sys.argv[1:]
tokenizer = AutoTokenizer.from_pretrained(folder)
results = []
for provider in providers:
    model = ORTModelForFeatureExtraction.from_pretrained(
        folder, subfolder="onnx", file_name="model.onnx", provider=provider
    )
    embed = pipeline("feature-extraction", model=model, tokenizer=tokenizer)
    results.append(embed(["A plugin for the stock wheel.", "It is short."]))
print(json.dumps(results))
"""


def test_an_optimum_pipeline_embeds_text_on_xnnpack(install, workspace):
    from huggingface_hub import snapshot_download

    files = ["config.json", "tokenizer.json", "tokenizer_config.json", "onnx/model.onnx"]
    model = snapshot_download("Xenova/all-MiniLM-L6-v2", allow_patterns=files)
    python = install("xnnpack", "optimum-onnx==0.1.0")
    (workspace.folder / "embed.py").write_text(EMBED)
    alone, placed = python("embed.py", model, CPU)
    assert [set(nodes) for nodes in placed] == [{CPU}]

    launch = ["-m", "epforge_xnnpack", "--take-cpu-sessions"]
    done, placed = python(*launch, "embed.py", model, "XnnpackExecutionProvider", CPU)
    assert [set(nodes) for nodes in placed] == [{"EpforgeXnnpackExecutionProvider"}] * 2
    assert offloaded(done) == [(nodes, nodes) for each in placed for nodes in each.values()]
    [expected] = ([np.array(text) for text in result] for result in alone.json())
    for result in done.json():
        error = network_error([np.array(text) for text in result], expected)
        assert error <= NETWORK_TOLERANCE["fp32"]
