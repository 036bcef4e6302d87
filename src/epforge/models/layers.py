"""Layers, spelt as PyTorch's exporter spells them.

Weights are scaled to keep activations near unit size. Otherwise a deep network's outputs overflow,
or stop depending on its input.
"""

import math

import numpy as np
from numpy.typing import DTypeLike

from epforge.base.arrays import Feeds
from epforge.models.builder import GraphBuilder, Network, Shape, element_type

#: The gain that makes up for what a Relu removes.
RELU_GAIN = math.sqrt(2)


def conv(
    g: GraphBuilder,
    x: str,
    channels: tuple[int, int],
    kernel: int,
    *,
    stride: int = 1,
    groups: int = 1,
    pad: int | None = None,
    gain: float = RELU_GAIN,
) -> str:
    """A square convolution from `channels[0]` to `channels[1]`, padded to keep the size."""
    depth = channels[0] // groups
    deviation = gain / math.sqrt(depth * kernel * kernel)
    return g.op(
        "Conv",
        x,
        g.weight(channels[1], depth, kernel, kernel, deviation=deviation),
        g.weight(channels[1]),
        dilations=[1, 1],
        group=groups,
        kernel_shape=[kernel, kernel],
        pads=[kernel // 2 if pad is None else pad] * 4,
        strides=[stride, stride],
    )


def max_pool(g: GraphBuilder, x: str, kernel: int, *, stride: int, pad: int = 0) -> str:
    return g.op("MaxPool", x, kernel_shape=[kernel] * 2, pads=[pad] * 4, strides=[stride] * 2)


def batch_norm(g: GraphBuilder, x: str, channels: int) -> str:
    scale, variance = g.weight(channels, mean=1), g.weight(channels, mean=1)
    return g.op("BatchNormalization", x, scale, g.weight(channels), g.weight(channels), variance)


def gemm(g: GraphBuilder, x: str, inputs: int, outputs: int) -> str:
    """A Linear layer on a matrix."""
    weight = g.weight(outputs, inputs, deviation=inputs**-0.5)
    return g.op("Gemm", x, weight, g.weight(outputs), alpha=1.0, beta=1.0, transB=1)


def linear(g: GraphBuilder, x: str, inputs: int, outputs: int) -> str:
    """A Linear layer on a tensor of higher rank."""
    product = g.op("MatMul", x, g.weight(inputs, outputs, deviation=inputs**-0.5))
    return g.op("Add", g.weight(outputs), product)


def pooled_features(g: GraphBuilder, x: str) -> str:
    return g.op("Flatten", g.op("GlobalAveragePool", x), axis=1)


def layer_norm(g: GraphBuilder, x: str, width: int) -> str:
    scale, bias = g.weight(width, mean=1), g.weight(width)
    if g.opset >= 17:
        return g.op("LayerNormalization", x, scale, bias, axis=-1, epsilon=1e-5)
    centred = g.op("Sub", x, g.op("ReduceMean", x, axes=[-1]))
    variance = g.op("ReduceMean", g.op("Pow", centred, g.floats(2)), axes=[-1])
    normal = g.op("Div", centred, g.op("Sqrt", g.op("Add", variance, g.floats(1e-5))))
    return g.op("Add", g.op("Mul", normal, scale), bias)


def gelu(g: GraphBuilder, x: str) -> str:
    if g.opset >= 20:
        return g.op("Gelu", x)
    gate = g.op("Add", g.op("Erf", g.op("Div", x, g.floats(math.sqrt(2)))), g.floats(1))
    return g.op("Mul", g.op("Mul", x, gate), g.floats(0.5))


def unsqueeze(g: GraphBuilder, x: str, axis: int) -> str:
    if g.opset >= 13:
        return g.op("Unsqueeze", x, g.ints([axis]))
    return g.op("Unsqueeze", x, axes=[axis])


def size(g: GraphBuilder, x: str, axis: int) -> str:
    """`x.size(axis)`, as a scalar tensor."""
    return g.op("Gather", g.op("Shape", x), g.ints(axis), axis=0)


def shape_of(g: GraphBuilder, sizes: Shape) -> str:
    """A shape tensor from numbers and scalar tensors."""
    parts = [unsqueeze(g, s, 0) if isinstance(s, str) else g.ints([s]) for s in sizes]
    return g.op("Concat", *parts, axis=0)


def view(g: GraphBuilder, x: str, *sizes: int | str) -> str:
    return g.op("Reshape", x, shape_of(g, sizes))


def narrow(g: GraphBuilder, x: str, axis: int, start: int | str, end: int | str) -> str:
    """Slice one axis, between numbers or scalar tensors."""
    bounds = [unsqueeze(g, b, 0) if isinstance(b, str) else g.ints([b]) for b in (start, end)]
    return g.op("Slice", x, *bounds, g.ints([axis]), g.ints([1]))


def image_input(g: GraphBuilder, side: int) -> str:
    return g.input("images", ["batch", 3, side, side])


def image_feeds(side: int, dtype: DTypeLike, *, batch: int, seed: int) -> Feeds:
    random = np.random.default_rng(seed)
    # Pooling averages plain noise away, so each image also gets a tint.
    images = random.normal(size=(batch, 3, side, side)) + random.normal(size=(batch, 3, 1, 1))
    return {"images": images.astype(dtype)}


def image_network(g: GraphBuilder, side: int) -> Network:
    """Finish a graph that began with `image_input`."""

    def feeds(*, batch: int = 1, length: int = 16, seed: int = 0) -> Feeds:
        return image_feeds(side, g.dtype, batch=batch, seed=seed)

    return Network(g.model(), feeds)


def lengths_from_mask(g: GraphBuilder, mask: str) -> tuple[str, str]:
    """GroupQueryAttention's `seqlens_k` and `total_sequence_length`, as genai derives them."""
    tokens = g.op("ReduceSum", mask, g.ints([1]), keepdims=0)
    last = g.op("Cast", g.op("Sub", tokens, g.ints([1])), to=element_type("int32"))
    total = g.op("Gather", g.op("Shape", mask), g.ints(1), axis=0)
    return last, g.op("Cast", total, to=element_type("int32"))
