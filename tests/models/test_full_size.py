"""ResNet-50 and VGG-19 at full size. onnx ships their graphs, with constants for weights."""

import math
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from epforge.models.builder import make_model
from epforge.smoke.plugin import open_on_cpu
from epforge.verify.compare import NETWORK_TOLERANCE, network_error

pytestmark = pytest.mark.native

LIGHT_NETWORKS = Path(onnx.__file__).parent / "backend" / "test" / "data" / "light"


def random_weight(random, node, position, shape, ends_branch):
    """Scaled so that activations stay near unit size through the whole depth."""
    noise = random.random(shape, np.float32) - 0.5
    if node.op_type in ("Conv", "Gemm") and position == 1:
        return noise * math.sqrt(24 / math.prod(shape[1:]))
    if node.op_type == "BatchNormalization" and position in (1, 4):
        return (1 + noise / 2) * (0.3 if ends_branch and position == 1 else 1)
    return noise / 5


def with_random_weights(name):
    """The network up to its logits. Its softmax would saturate, and hide errors."""
    model = onnx.load(LIGHT_NETWORKS / f"light_{name}.onnx")
    graph = model.graph
    stored = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
    fills = [node for node in graph.node if node.op_type == "ConstantOfShape"]
    shapes = {name: array.shape for name, array in stored.items() if array.dtype == np.float32}
    shapes |= {node.output[0]: tuple(stored[node.input[0]]) for node in fills}
    *layers, softmax = (node for node in graph.node if node.op_type != "ConstantOfShape")
    summed = {tensor for node in layers if node.op_type == "Sum" for tensor in node.input}

    [image] = (value for value in graph.input if value.name not in stored)
    logits = onnx.helper.make_tensor_value_info(softmax.input[0], onnx.TensorProto.FLOAT, [1, 1000])
    result = make_model(
        onnx.helper.make_graph(layers, name, [image], [logits]), model.opset_import[0].version
    )
    random = np.random.default_rng(0)
    for node in layers:
        for position, tensor in enumerate(node.input):
            if tensor in shapes:
                ends_branch = node.output[0] in summed
                stored[tensor] = random_weight(random, node, position, shapes[tensor], ends_branch)
            if tensor in stored:
                result.graph.initializer.append(numpy_helper.from_array(stored.pop(tensor), tensor))
    return result


@pytest.mark.parametrize(("name", "convolutions"), [("resnet50", 53), ("vgg19", 16)])
def test_logits_match_with_no_node_on_the_cpu(plugin, tmp_path, name, convolutions):
    # From a file, since ORT would keep a copy of the bytes: VGG-19 has 570 MB of them.
    path = tmp_path / f"{name}.onnx"
    onnx.save(with_random_weights(name), path)
    cpu, session = open_on_cpu(path), plugin.open(path)
    path.unlink()
    assert session.placement.provider_nodes.count("Conv") == convolutions
    assert len(session.placement.partitions) == 1

    random = np.random.default_rng(1)
    images = random.normal(size=(2, 1, 3, 224, 224)) + random.normal(size=(2, 1, 3, 1, 1))
    feeds, other = ({cpu.ort.get_inputs()[0].name: image} for image in images.astype(np.float32))
    expected = cpu.run(feeds)
    assert network_error(cpu.run(other), expected) > 0.1, "the logits ignore the image"
    error = network_error(session.run(feeds), expected)
    print(f"error {error:.1e}")
    assert error <= NETWORK_TOLERANCE[plugin.precision]
