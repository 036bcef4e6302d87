"""3 x 3 convolutions give the same results with Winograd's transforms as without."""

import random

import numpy as np
import pytest
from support.models import floats

from epforge.models import layers
from epforge.models.builder import GraphBuilder
from epforge.smoke.plugin import open_on_cpu
from epforge.verify.compare import network_error

pytestmark = pytest.mark.native

#: The transforms magnify rounding, here by about ten times.
TOLERANCE = {"0": 5e-6, "1": 5e-5}


def random_layer(seed):
    """A model of one convolution with what may be fused into it, and inputs for it."""
    choices = random.Random(seed)
    inputs, outputs = (choices.choice([16, 17, 23, 32, 40, 63, 64, 100]) for _ in range(2))
    pads = choices.choice([[1] * 4, [1] * 4, [0] * 4, [choices.randint(0, 3) for _ in range(4)]])
    smallest = [max(1, 3 - pads[axis] - pads[axis + 2]) for axis in (0, 1)]
    sizes = [
        (choices.choice([1, 1, 2, 3]), *(choices.randint(low, 24) for low in smallest))
        for _ in range(3)
    ]
    if is_static := choices.random() < 0.5:
        sizes = sizes[:1]

    g = GraphBuilder(f"layer-{seed}", opset=17, seed=seed)
    batch, height, width = sizes[0] if is_static else ("batch", "height", "width")
    x = g.input("x", [batch, inputs, height, width])
    weight = g.weight(outputs, inputs, 3, 3, deviation=(9 * inputs) ** -0.5)
    y = g.op("Conv", x, weight, *[g.weight(outputs)][: choices.randint(0, 1)], pads=pads)
    if has_residual := choices.random() < 0.5:
        y = g.op("Add", *choices.sample([y, g.input("residual", ["n", outputs, "h", "w"])], 2))
    if (clamp := choices.choice(["", "Relu", "Clip"])) == "Clip":
        y = g.op("Clip", y, g.floats(-1), g.floats(1.5))
    g.output(g.op("Relu", y) if clamp == "Relu" else y)

    runs = [{"x": floats(n, inputs, h, w, seed=seed)} for n, h, w in sizes]
    for feeds, (n, h, w) in zip(runs, sizes, strict=True):
        if has_residual:
            padded = (h + pads[0] + pads[2] - 2, w + pads[1] + pads[3] - 2)
            feeds["residual"] = floats(n, outputs, *padded)
    return g.model(), runs


def test_random_layers(xnnpack, subtests):
    transformed = 0
    for seed in range(120):
        with subtests.test(seed=seed):
            model, runs = random_layer(seed)
            cpu, results = open_on_cpu(model), {}
            for winograd, tolerance in TOLERANCE.items():
                options = {"winograd": winograd, "intra_op_num_threads": str(seed % 4)}
                session = xnnpack.open(model, options=options)
                for feeds in runs:
                    [results[winograd]] = session.run(feeds)
                    assert network_error([results[winograd]], cpu.run(feeds)) <= tolerance
            transformed += not np.array_equal(*results.values())
    # Only the rounding shows which way a result was computed.
    assert transformed > 60


@pytest.mark.parametrize(
    ("channels", "side", "threads"), [(16, 150, 2), (128, 28, 5), (256, 14, 16), (520, 7, 2)]
)
def test_layers_of_several_blocks_or_large_weights(xnnpack, channels, side, threads):
    g = GraphBuilder("large", opset=17)
    x = g.input("x", ["batch", channels, side, side])
    g.output(g.op("Relu", g.op("Add", layers.conv(g, x, (channels, channels), 3), x)))
    feeds = {"x": floats(2, channels, side, side)}
    session = xnnpack.open(g.model(), options={"intra_op_num_threads": str(threads)})
    assert network_error(session.run(feeds), open_on_cpu(g.model()).run(feeds)) <= TOLERANCE["1"]
