"""Images stay channels-last inside a partition, which no result may show."""

import numpy as np
import pytest
from support.checks import Checked
from support.models import floats
from xnnpack.image_graphs import ImageGraph

from epforge.models import layers
from epforge.models.builder import GraphBuilder

pytestmark = pytest.mark.native


@pytest.mark.parametrize("first", range(0, 200, 50))
def test_random_graphs(xnnpack, subtests, first):
    for seed in range(first, first + 50):
        with subtests.test(seed=seed):
            graph = ImageGraph(seed)
            options = {"intra_op_num_threads": "3"} if seed % 4 == 0 else {}
            checked = Checked(xnnpack, graph.model(), optimize=seed % 3 == 0, options=options)
            assert len(checked.placement.partitions) == 1
            for batch in (1, 3, 1):
                checked.run(x=floats(batch, *graph.input_dims, seed=seed))


def test_a_model_that_is_channels_last_itself(xnnpack):
    """As converted from TensorFlow, with a Transpose on each side of every convolution."""
    g = GraphBuilder("nhwc", opset=13)
    x = g.input("x", ["batch", "height", "width", 5])
    for channels in ((5, 20), (20, 20), (20, 3)):
        y = layers.conv(g, g.op("Transpose", x, perm=[0, 3, 1, 2]), channels, 3)
        x = g.op("Relu", g.op("Transpose", y, perm=[0, 2, 3, 1]))
    g.output(x)
    checked = Checked(xnnpack, g.model())
    for shape in [(1, 9, 14), (2, 5, 5), (1, 1, 1), (0, 4, 4), (1, 9, 14)]:
        checked.run(x=floats(*shape, 5))


@pytest.mark.parametrize("kernel", [1, 3])
def test_an_earlier_runs_nan_does_not_reach_a_later_one(xnnpack, kernel):
    """Kernels read past a tensor's end and past its padding, in memory that runs reuse."""
    g = GraphBuilder("reuse", opset=17)
    x = g.input("x", ["batch", 19, "side", "side"])
    y = layers.conv(g, layers.conv(g, x, (19, 21), kernel), (21, 21), 3, groups=21)
    y = g.op("AveragePool", y, kernel_shape=[3, 3], pads=[1] * 4)
    g.output(g.op("Softmax", layers.gemm(g, layers.pooled_features(g, y), 21, 7)))
    checked = Checked(xnnpack, g.model())
    for side in (3, 7, 13):
        checked.session.run({"x": np.full((3, 19, 16, 16), np.nan, np.float32)})
        checked.run(x=floats(1, 19, side, side))
