"""What certify.py times PyTorch on computes what the ONNX files do. It runs on the CPU here."""

import onnx
import pytest

from epforge.base.progress import Progress
from epforge.bench.catalog import MODELS
from epforge.bench.pytorch import eager
from epforge.smoke.plugin import open_on_cpu
from epforge.verify.compare import NETWORK_TOLERANCE, network_error


@pytest.mark.parametrize("name", ["resnet50", "minilm"])
def test_the_pytorch_model_gives_the_onnx_models_results(name):
    torch = pytest.importorskip("torch", reason="needs torch")
    from epforge.bench import torch_models

    file, feeds = MODELS[name].file(Progress()), MODELS[name].feeds(0)
    forward = getattr(torch_models, name)(onnx.load(file).graph, "cpu")
    with torch.inference_mode():
        actual = eager(forward, feeds, "cpu")()
    assert network_error(actual, open_on_cpu(file).run(feeds)) <= NETWORK_TOLERANCE["fp32"]
