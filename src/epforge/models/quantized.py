"""A small convolutional network with QuantizeLinear and DequantizeLinear around each layer."""

import numpy as np

from epforge.models import layers
from epforge.models.builder import GraphBuilder, Network, element_type

_WEIGHT_SCALE = 2.0**-7


class _Layers:
    def __init__(self, g: GraphBuilder) -> None:
        self.g, self.scale = g, 2.0**-5
        self._random = np.random.default_rng(0)

    def _real(self, stored: str, scale: float, *zero_point: str) -> str:
        return self.g.op("DequantizeLinear", stored, self._float(scale), *zero_point)

    def _float(self, value: float) -> str:
        return self.g.initializer(np.array(value, np.float32))

    def rounded(self, x: str, zero_point: int = 0) -> str:
        """With a zero point of 0, this is also a Relu."""
        zero = self.g.initializer(np.array(zero_point, np.uint8))
        stored = self.g.op("QuantizeLinear", x, self._float(self.scale), zero)
        return self._real(stored, self.scale, zero)

    def weights(self, *shape: int) -> tuple[str, str]:
        """Of seven bits, since ORT's products saturate on processors without VNNI."""
        weight = np.clip(self._random.normal(0, 20, shape), -63, 63).astype(np.int8)
        bias = self._random.integers(-500, 500, shape[0]).astype(np.int32)
        zero = self.g.initializer(np.array(0, np.int8))
        return (
            self._real(self.g.initializer(weight), _WEIGHT_SCALE, zero),
            self._real(self.g.initializer(bias), self.scale * _WEIGHT_SCALE),
        )

    def conv(self, x: str, channels: tuple[int, int], divisor: int) -> str:
        """No sum over an odd `divisor` is halfway between two steps, so all providers agree."""
        weights = self.weights(channels[1], channels[0], 3, 3)
        y = self.g.op("Conv", x, *weights, kernel_shape=[3, 3], pads=[1] * 4, strides=[2, 2])
        self.scale *= _WEIGHT_SCALE * divisor
        return self.rounded(y)


def quantized(dtype: str) -> Network:
    """`dtype` is only that of the input and the output."""
    side, classes = 16, 10
    g = GraphBuilder("quantized", opset=17, dtype=dtype)
    net = _Layers(g)
    x = net.rounded(g.op("Cast", layers.image_input(g, side), to=element_type("float32")), 128)
    x = net.conv(net.conv(x, (3, 8), 101), (8, 8), 121)
    x = net.rounded(g.op("Flatten", x))
    scores = g.op("Gemm", x, *net.weights(classes, 8 * (side // 4) ** 2), transB=1)
    g.output(g.op("Cast", scores, to=element_type(dtype)), ["batch", classes])
    return layers.image_network(g, side)
