"""Each generated network runs as one partition, at several sizes in one session."""

import numpy as np
import onnx
import pytest

from epforge.models import NAMES, generate
from epforge.smoke.plugin import open_on_cpu
from epforge.verify.compare import NETWORK_TOLERANCE, network_error

#: Batch sizes and sequence lengths. The last returns to the first, with other data.
SIZES = [(1, 16), (3, 7), (2, 1), (1, 40), (1, 16)]

every_network = pytest.mark.parametrize("name", NAMES)
every_type = pytest.mark.parametrize("dtype", ["float32", "float16"])


@every_network
@every_type
def test_is_valid_and_repeatable(name, dtype):
    model = generate(name, dtype).model
    # ORT put its SimplifiedLayerNormalization into ONNX's domain, where the checker rejects it.
    if name != "decoder":
        onnx.checker.check_model(model, full_check=True)
    assert model == generate(name, dtype).model


@every_network
@every_type
def test_every_output_depends_on_the_input(name, dtype):
    network = generate(name, dtype)
    cpu = open_on_cpu(network.model)
    first, second = (cpu.run(network.feeds(batch=2, seed=seed)) for seed in (1, 2))
    for one, other in zip(first, second, strict=True):
        assert one.dtype == np.dtype(dtype)
        assert network_error([one], [other]) > 5 * max(NETWORK_TOLERANCE.values())


@pytest.mark.native
@every_network
@every_type
@pytest.mark.parametrize("optimize", [True, False], ids=["optimised", "unoptimised"])
def test_runs_as_one_partition(plugin, name, dtype, optimize):
    network = generate(name, dtype)
    # A provider without float16 must leave that arithmetic to the CPU, and still be right.
    lacks_type = dtype == "float16" and dtype not in plugin.build_info()["operators"]["MatMul"]
    session = plugin.open(network.model, optimize=optimize, allow_cpu=lacks_type)
    cpu = open_on_cpu(network.model)
    assert len(session.placement.partitions) == 1 or lacks_type
    tolerance = NETWORK_TOLERANCE["fp16" if dtype == "float16" else plugin.precision]
    for seed, (batch, length) in enumerate(SIZES):
        feeds = network.feeds(batch=batch, length=length, seed=seed)
        assert network_error(session.run(feeds), cpu.run(feeds)) <= tolerance
