"""The default smoke models. Their shapes need no arithmetic, so a young provider can run them."""

import numpy as np

from epforge.base.arrays import Feeds
from epforge.models import layers
from epforge.models.builder import GraphBuilder, Network

_SIDE = 32
_CLASSES = 10


def resnet(dtype: str) -> Network:
    g = GraphBuilder("resnet", opset=17, dtype=dtype)
    x = layers.conv(g, layers.image_input(g, _SIDE), (3, 16), 7, stride=2)
    x = layers.max_pool(g, g.op("Relu", layers.batch_norm(g, x, 16)), 3, stride=2, pad=1)
    for channels, stride in [((16, 16), 1), ((16, 32), 2), ((32, 32), 1), ((32, 64), 2)]:
        x = _residual_block(g, x, channels, stride)
    g.output(layers.gemm(g, layers.pooled_features(g, x), 64, _CLASSES), ["batch", _CLASSES])
    return layers.image_network(g, _SIDE)


def _residual_block(g: GraphBuilder, x: str, channels: tuple[int, int], stride: int) -> str:
    width = channels[1]
    y = g.op("Relu", layers.batch_norm(g, layers.conv(g, x, channels, 3, stride=stride), width))
    y = layers.batch_norm(g, layers.conv(g, y, (width, width), 3, gain=0.7), width)
    if stride != 1:
        x = layers.batch_norm(g, layers.conv(g, x, channels, 1, stride=stride, gain=1), width)
    return g.op("Relu", g.op("Add", y, x))


def vgg(dtype: str) -> Network:
    g = GraphBuilder("vgg", opset=13, dtype=dtype)
    x = layers.image_input(g, _SIDE)
    for inputs, width in [(3, 8), (8, 16), (16, 32)]:
        x = g.op("Relu", layers.conv(g, x, (inputs, width), 3))
        x = g.op("Relu", layers.conv(g, x, (width, width), 3))
        x = layers.max_pool(g, x, 2, stride=2)
    x = g.op("AveragePool", x, kernel_shape=[2, 2], strides=[2, 2])
    x = g.op("Flatten", x, axis=1)
    for inputs in (128, 64):
        x = g.op("Dropout", g.op("Relu", layers.gemm(g, x, inputs, 64)))
    g.output(layers.gemm(g, x, 64, _CLASSES), ["batch", _CLASSES])
    return layers.image_network(g, _SIDE)


def matmul(dtype: str) -> Network:
    """Products with weights, and batched products of two activations."""
    rows, width = 12, 32
    g = GraphBuilder("matmul", opset=17, dtype=dtype)
    x = g.input("features", ["batch", rows, width])
    query, key, value = (layers.linear(g, x, width, width) for _ in range(3))
    scores = g.op("MatMul", query, g.op("Transpose", key, perm=[0, 2, 1]))
    weights = g.op("Softmax", g.op("Mul", scores, g.floats(width**-0.5)), axis=-1)
    x = g.op("Relu", g.op("Add", x, g.op("MatMul", weights, value)))
    x = g.op("Reshape", x, g.ints([-1, rows * width]))
    g.output(layers.gemm(g, x, rows * width, _CLASSES), ["batch", _CLASSES])

    def feeds(*, batch: int = 1, length: int = 16, seed: int = 0) -> Feeds:
        features = np.random.default_rng(seed).normal(size=(batch, rows, width))
        return {"features": features.astype(dtype)}

    return Network(g.model(), feeds)


def add_relu(dtype: str) -> Network:
    """For a provider's first day: biases, rectifiers and residual sums."""
    g = GraphBuilder("add_relu", opset=17, dtype=dtype)
    x = layers.image_input(g, _SIDE)
    for bias in [(3, 1, 1), (_SIDE, _SIDE)]:
        x = g.op("Add", x, g.op("Relu", g.op("Add", x, g.weight(*bias, deviation=1))))
    g.output(x, ["batch", 3, _SIDE, _SIDE])
    return layers.image_network(g, _SIDE)
