"""Products with weights that are quantised in blocks."""

import numpy as np
import pytest
from onnx import numpy_helper
from support.checks import Checked
from support.models import floats, parse

BLOCK = 32
CUBLAS_NOT_SUPPORTED = 15


def product(depth, columns, bits=4):
    model = parse(
        f"""(float[n, {depth}] x) => (y) {{ y = com.microsoft.MatMulNBits
        <K={depth}, N={columns}, bits={bits}, block_size={BLOCK}>(x, levels, scales) }}""",
        domains=["com.microsoft"],
    )
    blocks = -(-depth // BLOCK)
    shape = columns, blocks, BLOCK * bits // 8
    weights = {
        "levels": np.random.default_rng(0).integers(256, size=shape, dtype=np.uint8),
        "scales": floats(columns, blocks) / np.float32(2**bits * depth**0.5),
    }
    model.graph.initializer.extend(numpy_helper.from_array(a, n) for n, a in weights.items())
    return model


@pytest.mark.emulated
@pytest.mark.parametrize("bits", [4, 8])
def test_weights_stay_quantised_on_the_gpu(cuda, double, bits):
    depth, columns = 1024, 256
    before = double.count("device bytes")
    checked = Checked(cuda, product(depth, columns, bits))
    stored = depth * columns * bits // 8 + depth // BLOCK * columns * 4
    assert double.count("device bytes") - before == stored
    calls = double.calls_during(lambda: checked.run(x=floats(2, depth)), "cublasLtMatmul")
    assert calls == {"cublasLtMatmul": 0}


@pytest.mark.emulated
def test_many_rows_take_one_tile_of_floats_at_a_time(cuda, double):
    depth, columns = 4090, 2100
    checked = Checked(cuda, product(depth, columns))
    names = "cublasLtMatmul", "device bytes"
    calls = double.calls_during(lambda: checked.run(x=floats(9, depth)), *names)
    assert calls["cublasLtMatmul"] == 3
    assert calls["device bytes"] < 0.7 * depth * columns * 4


@pytest.mark.emulated
def test_our_kernel_takes_many_rows_that_cublas_turns_down(cuda, double):
    with double.set(cublasLtMatmulAlgoGetHeuristic=CUBLAS_NOT_SUPPORTED):
        Checked(cuda, product(70, 67)).run(x=floats(19, 70))
