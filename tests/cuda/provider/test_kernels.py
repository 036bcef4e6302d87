"""Sizes that the conformance suite's small tensors do not reach, and what gets fused."""

import numpy as np
import pytest
from onnx import numpy_helper
from support.checks import Checked, error_of
from support.models import floats, ints, parse

from epforge.conformance.sizes import SIZES, check_size
from epforge.models import generate
from epforge.smoke.plugin import open_on_cpu
from epforge.verify.compare import network_error

FUSED = "cudnnConvolutionBiasActivationForward"
PLAIN = "cudnnConvolutionForward"
BAD_PARAM = 2000
NOT_SUPPORTED = 3000
NO_GRAPH = {"enable_cuda_graph": "0", "deterministic": "1"}


def with_weights(text, **weights):
    model = parse(text)
    model.graph.initializer.extend(numpy_helper.from_array(a, n) for n, a in weights.items())
    return model


@pytest.mark.parametrize("name", SIZES)
def test_a_size_that_changes_how_it_runs(cuda, name):
    assert check_size(cuda, name)


def test_wide_integers_survive_a_shuffle(cuda):
    x = np.random.default_rng(0).integers(-(2**52), 2**52, (2, 300))
    model = parse("(int64[2, 300] x) => (a, b) { a = ReduceSum(x) b = ReduceMax<axes=[1]>(x) }")
    total, greatest = cuda.open(model).run({"x": x})
    assert (total.item(), greatest.ravel().tolist()) == (x.sum(), x.max(1).tolist())


@pytest.mark.parametrize("dtype", ["uint8", "float16", "float", "double"])
def test_copies_widen_only_as_far_as_their_alignment_allows(cuda, dtype):
    model = parse(f"""({dtype}[3, 48] x, int64[1] s, int64[1] e, int64[2] i) => (a, b, c) {{
        one = Constant<value_ints=[1]>() a = Slice(x, s, e, one)
        b = Concat<axis=1>(a, x) c = Gather(a, i) }}""")
    checked = Checked(cuda, model)
    x = np.arange(144).reshape(3, 48).astype("float32" if dtype == "float" else dtype)
    for start in (0, 1, 2, 4, 8, 16):
        for width in (3, 6, 12, 24, 32):
            checked.run(x=x, s=ints(start), e=ints(start + width), i=ints(2, -3))


def test_a_tensor_of_many_axes(cuda):
    model = parse(f"(float{[2] * 14} x) => (y) {{ t = Transpose(x) y = Add(t, x) }}")
    Checked(cuda, model).run(x=floats(*[2] * 14))


@pytest.mark.parametrize("index", [5, -6, 2**40, -(2**63)])
def test_an_index_out_of_range_fails_the_run_also_in_a_replay(cuda, index):
    checked = Checked(cuda, parse("(float[5, 4] x, int64[2] i) => (y) { y = Gather(x, i) }"))
    for _ in range(2):
        message = error_of(checked.session.run, {"x": floats(5, 4), "i": ints(0, index)})
        assert "y_node" in message
        assert f"the index {index} is out of range" in message
        checked.run(x=floats(5, 4), i=ints(-5, 4))


def test_a_weight_with_another_reader_keeps_its_order(cuda):
    text = "(float[1, 3, 5, 5] x) => (y, z) { y = Conv(x, w) z = Mul(w, y) }"
    Checked(cuda, with_weights(text, w=floats(1, 3, 3, 3))).run(x=floats(1, 3, 5, 5))


@pytest.mark.emulated
@pytest.mark.parametrize(
    ("ending", "lack", "expected"),
    [
        ("y = Relu(s)", {}, {FUSED: 1, PLAIN: 0, "cuLaunchKernel": 3}),
        ("y = Identity(s)", {}, {FUSED: 1, PLAIN: 0, "cuLaunchKernel": 2}),
        ("y = Clip(s, low, high)", {}, {FUSED: 1, PLAIN: 0, "cuLaunchKernel": 3}),
        ("y = Relu(s)", {FUSED: BAD_PARAM}, {FUSED: 1, PLAIN: 1, "cuLaunchKernel": 3}),
        ("y = Relu(s)", {FUSED: NOT_SUPPORTED}, {FUSED: 1, PLAIN: 1, "cuLaunchKernel": 3}),
    ],
)
def test_a_residual_block_is_one_convolution(cuda, double, ending, lack, expected):
    """Two of the launches change the layout, at the borders. None reorders the weight."""
    text = "(float[2,4,5,5] x) => (y) { c = Conv<pads=[1,1,1,1]>(x, w, b) s = Add(c, x) %s }"
    weights = {"w": floats(4, 4, 3, 3), "b": floats(4), "low": np.float32(0), "high": np.float32(6)}
    checked = Checked(cuda, with_weights(text % ending, **weights), options=NO_GRAPH)
    with double.set(**lack):
        assert double.calls_during(lambda: checked.run(x=floats(2, 4, 5, 5)), *expected) == expected


@pytest.mark.emulated
@pytest.mark.parametrize(("epilogues", "launches"), [(1, 1), (0, 2)])
def test_a_dense_layer_is_one_product(cuda, double, epilogues, launches):
    text = "(float[2,3,8] x) => (y) { p = MatMul(x, w) q = Add(p, b) r = Add(q, x) y = Relu(r) }"
    checked = Checked(cuda, with_weights(text, w=floats(8, 8), b=floats(8)), options=NO_GRAPH)
    expected = {"cublasLtMatmul": 1, "cuLaunchKernel": launches}
    with double.set(EPILOGUES=epilogues):
        assert double.calls_during(lambda: checked.run(x=floats(2, 3, 8)), *expected) == expected


@pytest.mark.emulated
def test_a_resnet_changes_its_layout_once(cuda, double):
    network = generate("resnet")
    session = cuda.open(network.model, options=NO_GRAPH)
    names = FUSED, PLAIN, "cudnnPoolingForward", "cuLaunchKernel"
    calls = double.calls_during(lambda: session.run(network.feeds()), *names)
    # Our own kernels are the input's Transpose, the global pool and each Relu.
    convolutions, relus = map(session.placement.provider_nodes.count, ("Conv", "Relu"))
    assert calls == dict(zip(names, (convolutions, 0, 1, 2 + relus), strict=True))


@pytest.mark.emulated
@pytest.mark.parametrize("name", ["resnet", "matmul"])
def test_tf32_is_used_only_when_asked_for(cuda, double, name):
    network = generate(name)
    expected = open_on_cpu(network.model).run(network.feeds())
    exact, rounded = (
        network_error(cuda.open(network.model, options=options).run(network.feeds()), expected)
        for options in ({}, {"use_tf32": "1"})
    )
    assert exact < 1e-5 < rounded < 2e-2
