"""What certify.py times PyTorch on computes what the ONNX files do. It runs on the CPU here."""

import onnx
import pytest

from epforge.base.progress import Progress
from epforge.bench import bert
from epforge.bench.catalog import MODELS
from epforge.bench.pytorch import eager
from epforge.certify.workloads import to_float16
from epforge.smoke.plugin import open_on_cpu
from epforge.verify.compare import NETWORK_TOLERANCE, network_error


@pytest.mark.parametrize("name", ["resnet50", "minilm"])
def test_the_pytorch_model_gives_the_onnx_models_results(name):
    torch = pytest.importorskip("torch", reason="needs torch")
    from epforge.bench import torch_models

    file, feeds = MODELS[name].file(Progress()), MODELS[name].feeds(0)
    forward = getattr(torch_models, name)(onnx.load(file).graph, "cpu")
    with torch.inference_mode():
        actual = eager(forward, "cpu")(feeds)
    assert network_error(actual, open_on_cpu(file).run(feeds)) <= NETWORK_TOLERANCE["fp32"]


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
def test_the_generated_bert_gives_the_same_results_in_pytorch(precision):
    torch = pytest.importorskip("torch", reason="needs torch")
    from epforge.bench import torch_models

    model, feeds = bert.bert(width=48, depth=2), MODELS["minilm"].feeds(0)
    feeds["attention_mask"][:, 100:] = 0
    if precision == "fp16":
        to_float16(model)
    with torch.inference_mode():
        actual = eager(torch_models.bert(model.graph, "cpu"), "cpu")(feeds)
    assert network_error(actual, open_on_cpu(model).run(feeds)) <= NETWORK_TOLERANCE[precision]
