"""NaN and float16's range, in what cuBLASLt and cuDNN would fuse or round."""

import numpy as np
import pytest
from onnx import numpy_helper
from support.models import parse

NOT_SUPPORTED = 3000
CUBLAS_NOT_SUPPORTED = 15
NO_GRADIENT = {"cudnnGetConvolutionBackwardDataWorkspaceSize": NOT_SUPPORTED}

pytestmark = pytest.mark.usefixtures("no_choices")


def run(cuda, text, x, **weights):
    model = parse(text)
    model.graph.initializer.extend(numpy_helper.from_array(a, n) for n, a in weights.items())
    session = cuda.open(model, optimize=False)
    first, *later = (session.run({"x": x})[0] for _ in range(3))
    for tuned in later:
        np.testing.assert_array_equal(first, tuned)
    return first


@pytest.mark.parametrize("ending", ["Relu(t)", "Clip(t, low)", "Clip(t, low, high)"])
@pytest.mark.parametrize(
    "layer",
    [
        "t = MatMul(x, m)",
        "p = MatMul(x, m) t = Add(p, b)",
        "p = MatMul(x, m) t = Add(p, x)",
        "f = Flatten<axis=3>(x) t = Gemm(f, m, b)",
        "t = Conv(x, w)",
        "t = Conv(x, w, b)",
        "c = Conv(x, w, b) t = Add(c, x)",
        "t = MaxPool<kernel_shape=[1, 2]>(x)",
        "t = AveragePool<kernel_shape=[1, 2]>(x)",
    ],
)
def test_nan_survives_a_layer_and_its_activation(cuda, layer, ending):
    x = np.full((2, 4, 4, 4), -3, np.float32)
    x[1, :, :, 1::2] = np.nan
    weights = {"m": np.ones((4, 4), "f"), "w": np.ones((4, 4, 1, 2), "f"), "b": np.ones(4, "f")}
    layer = layer.replace("Conv", "Conv<pads=[0, 0, 0, 1]>")
    text = f"(float[2,4,4,4] x) => (y) {{ {layer} y = {ending} }}"
    y = run(cuda, text, x, low=np.float32(0), high=np.float32(6), **weights).reshape(2, -1)
    assert (y[0] == 0).all()
    assert np.isnan(y[1]).all()


@pytest.mark.emulated
@pytest.mark.parametrize(
    ("layer", "shape", "lack"),
    [
        ("Gemm", (2, 2), {}),
        ("Gemm", (2, 2), {"EPILOGUES": 0}),
        ("Gemm", (2, 2), {"cublasLtMatmulAlgoGetHeuristic": CUBLAS_NOT_SUPPORTED}),
        ("Conv", (2, 2, 1), {}),
        ("Conv<dilations=[2]>", (2, 2, 1), {}),
        ("Conv", (2, 2, 1), {"cudnnConvolutionBiasActivationForward": NOT_SUPPORTED}),
        ("Conv", (2, 2, 1), {"cudnnGetConvolutionForwardWorkspaceSize": NOT_SUPPORTED}),
        ("ConvTranspose", (2, 2, 1), {}),
        ("ConvTranspose", (2, 2, 1), NO_GRADIENT),
    ],
)
def test_a_float16_sum_is_rounded_only_with_its_bias(cuda, double, layer, shape, lack):
    text = f"(float16{list(shape)} x) => (y) {{ y = {layer}(x, w, b) }}"
    with double.set(**lack):
        factor = np.full(shape, 200, "f2")
        y = run(cuda, text, factor, w=factor, b=np.full(2, -40000, "f2"))
    assert (y == 40000).all()
