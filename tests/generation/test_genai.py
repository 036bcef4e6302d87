"""The example of docs/generation.md, with the real onnxruntime-genai and a generated decoder."""

import importlib.util
import json
import os
import re
import subprocess
import sys

import onnx
import pytest

from epforge.models.decoder import Sizes, genai_decoder
from epforge.models.decoder_layout import find_layout
from epforge.models.generation import Generation
from epforge.smoke.plugin import open_on_cpu

pytestmark = [
    pytest.mark.native,
    pytest.mark.skipif(
        not importlib.util.find_spec("onnxruntime_genai"), reason="onnxruntime-genai is missing"
    ),
]

SIZES = Sizes()
PROMPT = [5, 17, 3, 60]
LENGTH = 24


def write_model(folder, shares):
    model = genai_decoder().model
    folder.mkdir()
    onnx.save(model, folder / "model.onnx")
    decoder = {
        "filename": "model.onnx",
        "head_size": SIZES.head_size,
        "hidden_size": SIZES.heads * SIZES.head_size,
        "num_attention_heads": SIZES.heads,
        "num_hidden_layers": SIZES.layers,
        "num_key_value_heads": SIZES.kv_heads,
    }
    tokens = dict.fromkeys(("bos_token_id", "eos_token_id", "pad_token_id"), 0)
    about = {"type": "llama", "context_length": 64, "vocab_size": SIZES.vocabulary, **tokens}
    config = {
        "model": {**about, "decoder": decoder},
        "search": {"past_present_share_buffer": shares},
    }
    (folder / "genai_config.json").write_text(json.dumps(config))
    return model


@pytest.mark.parametrize("shares", [True, False])
def test_genai_gives_the_cpus_tokens_on_a_host_with_two_devices(
    provider, plugin, pytestconfig, tmp_path, shares
):
    model = write_model(tmp_path / "smollm2", shares)
    manual = (pytestconfig.rootpath / "docs/generation.md").read_text(encoding="utf-8")
    example = re.search(
        r"```python\n(import onnxruntime_genai.*?)\ntokenizer =", manual, re.DOTALL
    )[1]
    example = re.sub(r'name = ".*"', f"name = {provider.provider_name!r}", example)
    example = re.sub(r'library = ".*"', f"library = {str(provider.library)!r}", example)
    # A generated model has no tokenizer.
    script = f"""{example}
parameters = og.GeneratorParams(model)
parameters.set_search_options(max_length={LENGTH})
generator = og.Generator(model, parameters)
generator.append_tokens({PROMPT})
while not generator.is_done():
    generator.generate_next_token()
print(generator.get_sequence(0).tolist())
"""
    result = subprocess.run(
        [sys.executable, "-c", script],
        cwd=tmp_path,
        env={**os.environ, "EPFORGE_CANN_EMULATOR_DEVICES": "2"},
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stderr
    on_cpu = Generation(open_on_cpu(model), find_layout(model))
    [expected] = on_cpu.greedy([PROMPT], LENGTH - len(PROMPT)).tolist()
    assert json.loads(result.stdout) == PROMPT + expected
    report = json.loads((tmp_path / "placement.json").read_bytes())
    assert (len(report["partitions"]), report["refusals"]) == (1, [])
