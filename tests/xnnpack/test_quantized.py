"""Whole networks from ORT's quantisers are as close to their float originals as they are in ORT."""

import numpy as np
import onnx
import pytest
from onnxruntime import quantization
from support.models import floats
from xnnpack.image_graphs import ImageGraph

from epforge.bench.catalog import quantise
from epforge.bench.child import QUANTISED_MARGIN
from epforge.models import generate
from epforge.smoke.plugin import open_on_cpu
from epforge.verify.compare import relative_error

pytestmark = pytest.mark.native

QUANTISABLE_STEPS = [
    "step_binary", "step_concat", "step_conv", "step_deconv", "step_gate", "step_pool",
    "step_reshape", "step_residual", "step_resize", "step_split", "step_transpose",
]  # fmt: skip


def check_accuracy(plugin, folder, inputs, margin=QUANTISED_MARGIN):
    """Against ORT with nothing fused, because its integer kernels saturate on some processors."""
    original, quantised = folder / "float.onnx", folder / "quantised.onnx"
    sessions = open_on_cpu(original), open_on_cpu(quantised), plugin.open(quantised)
    truth, on_cpu, ours = ([each.run(feeds) for feeds in inputs] for each in sessions)
    allowed = relative_error(on_cpu, truth)
    assert 1e-4 < allowed < 0.5, "the quantisation is no fair test"
    assert relative_error(ours, truth) <= margin * allowed
    assert len(sessions[2].placement.partitions) == 1


@pytest.mark.parametrize("activations", ["int8", "uint8"])
@pytest.mark.parametrize("name", ["resnet", "vgg", "mobilenet_v3", "matmul"])
def test_qdq_networks(xnnpack, tmp_path, name, activations):
    network = generate(name)

    def feeds(seed):
        return network.feeds(batch=1 + seed % 5, seed=seed)

    onnx.save(network.model, tmp_path / "float.onnx")
    quantise(tmp_path / "float.onnx", tmp_path / "quantised.onnx", activations, feeds)
    check_accuracy(xnnpack, tmp_path, [feeds(seed) for seed in range(40)])


@pytest.mark.parametrize("seed", range(24))
def test_random_qdq_graphs(xnnpack, tmp_path, seed):
    graph = ImageGraph(seed, QUANTISABLE_STEPS)

    def feeds(seed):
        return {"x": floats(4 + seed % 2, *graph.input_dims, seed=seed)}

    onnx.save(onnx.shape_inference.infer_shapes(graph.model()), tmp_path / "float.onnx")
    activations = ["int8", "uint8"][seed % 2]
    quantise(tmp_path / "float.onnx", tmp_path / "quantised.onnx", activations, feeds)
    check_accuracy(xnnpack, tmp_path, [feeds(seed) for seed in range(8)])


@pytest.mark.parametrize("per_channel", [False, True])
@pytest.mark.parametrize("weights", ["QInt8", "QUInt8"])
def test_a_dynamically_quantised_transformer(xnnpack, tmp_path, weights, per_channel):
    network = generate("bert")
    onnx.save(network.model, tmp_path / "float.onnx")
    quantization.quantize_dynamic(
        tmp_path / "float.onnx",
        tmp_path / "quantised.onnx",
        per_channel=per_channel,
        weight_type=quantization.QuantType[weights],
    )
    inputs = [network.feeds(batch=1 + n % 3, length=1 + 9 * n, seed=n) for n in range(8)]
    check_accuracy(xnnpack, tmp_path, inputs)


@pytest.mark.parametrize("scale", [0, 1e-30, 1e30])
def test_dynamic_quantisation_of_rows_of_any_size(xnnpack, tmp_path, scale):
    """A row of zeros has no range to divide by."""
    model = onnx.parser.parse_model("""
        <ir_version: 10, opset_import: ["": 17]>
        product (float[3, 2] x) => (float[3, 2] y) <float[2, 2] w = {1, -1, 0.5, 1}> {
            y = MatMul(x, w)
        }""")
    quantization.quantize_dynamic(model, tmp_path / "quantised.onnx")
    x = np.float32([[0, 0], [1, 2], [-2, -2]]) * np.float32(scale)
    [y] = xnnpack.open(tmp_path / "quantised.onnx").run({"x": x})
    np.testing.assert_allclose(y, x @ np.float32([[1, -1], [0.5, 1]]), atol=0.05 * scale)
