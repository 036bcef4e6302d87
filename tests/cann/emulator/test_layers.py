"""Products, convolutions, pooling and normalisation against numpy, and each chip's precision."""

import numpy as np
import pytest
from cann.emulator.acl import INVALID_ARGUMENT
from cann.emulator.device import FLOATS, REALS, Out, declined, sample, violation

pytestmark = [pytest.mark.emulated, pytest.mark.native]

KEEP, ALLOW_LOWER, USE_FP16, USE_HF32 = range(4)
A2, P310 = "Ascend910B3", "Ascend310P3"


def wide(array):
    return array.astype("float64")


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize(
    "shapes",
    [
        ((5,), (5,)),
        ((5,), (2, 5, 3)),
        ((2, 3, 5), (5,)),
        ((2, 1, 3, 5), (4, 5, 2)),
        ((3, 5), (2, 1, 2, 2, 5, 1)),
        ((9, 515), (515, 263)),  # Past one block of each kind, with ragged tiles.
        ((4, 3), (3, 256)),
        ((3, 0), (0, 2)),
        ((0, 3), (3, 2)),
    ],
)
def test_matmul(device, dtype, shapes):
    a, b = (sample(shape, dtype, seed) for seed, shape in enumerate(shapes))
    # Long doubles stay out of BLAS, whose threads the thread sanitizer takes for a race.
    expected = np.matmul(a, b, dtype="longdouble").astype(dtype)
    device.check("Matmul", a, b, expected=expected, after=[KEEP], atol=1e-4)


@pytest.mark.parametrize("dtype", FLOATS)
def test_addmm_takes_beta_first_and_transposed_views(device, dtype):
    a, b = sample((5, 3), dtype), sample((9, 5), dtype)
    left = device.view(device.tensor(a).address, (3, 5), dtype, strides=(1, 3))
    right = device.view(device.tensor(b).address, (5, 9), dtype, strides=(1, 5))
    for c in (sample((9,), dtype), sample((3, 1), dtype)):
        expected = (2 * wide(c) + 0.5 * wide(a.T) @ wide(b.T)).astype(dtype)
        device.check("Addmm", c, left, right, 2.0, 0.5, expected=expected, after=[KEEP], atol=1e-5)


def taps(kernel, positions, strides, dilations):
    """Each tap of a kernel, with the slices of the padded image that it touches."""
    for tap in np.ndindex(kernel):
        starts = np.multiply(tap, dilations)
        yield tap, tuple(map(slice, starts, starts + (positions - 1) * strides + 1, strides))


def convolve(x, w, strides, pads, dilations):
    x = np.pad(x, [(0, 0), (0, 0), *zip(pads, pads, strict=True)])
    positions = (x.shape[2:] - (np.array(w.shape[2:]) - 1) * dilations - 1) // strides + 1
    return sum(
        np.einsum("nc...,oc->no...", x[..., *touched], w[..., *tap])
        for tap, touched in taps(w.shape[2:], positions, strides, dilations)
    )


def convolve_transposed(x, w, strides, pads, dilations, output_pads):
    positions = np.array(x.shape[2:])
    full = (positions - 1) * strides + (np.array(w.shape[2:]) - 1) * dilations + 1 + output_pads
    y = np.zeros((len(x), w.shape[1], *full))
    for tap, touched in taps(w.shape[2:], positions, strides, dilations):
        y[..., *touched] += np.einsum("nc...,co->no...", x, w[..., *tap])
    return y[..., *map(slice, pads, full - pads)]


def check_convolution(device, x, w, steps, groups, output_pads=None, has_bias=True):
    """`steps` are the strides, pads and dilations. With `output_pads` it is transposed."""
    transposed = output_pads is not None
    pairs = zip(np.split(wide(x), groups, 1), np.split(wide(w), groups), strict=True)
    y = np.hstack(
        [
            convolve_transposed(*pair, *steps, output_pads)
            if transposed
            else convolve(*pair, *steps)
            for pair in pairs
        ]
    )
    bias = sample(y.shape[1:2], x.dtype) if has_bias else None
    if has_bias:
        y += bias.reshape(-1, *[1] * (y.ndim - 2))
    arguments = (x, w, bias, *steps, transposed, output_pads if transposed else [], groups)
    device.check("Convolution", *arguments, expected=y.astype(x.dtype), after=[KEEP], atol=1e-4)


@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize("spatial", [1, 2, 3])
def test_random_convolutions(device, spatial, transposed):
    random = np.random.default_rng(spatial)
    for case in range(30):
        kernel, strides, dilations = random.integers(1, 4, (3, spatial))
        pads = random.integers(0, 3, spatial)
        if transposed and spatial == 3:
            pads = np.minimum(pads, (kernel - 1) * dilations)
        batch, groups, inputs, outputs = map(int, random.integers(1, 4, 4))
        dtype = FLOATS[case % 2]
        x = sample((batch, groups * inputs, *random.integers(7, 11, spatial)), dtype)
        channels = (groups * inputs, outputs) if transposed else (groups * outputs, inputs)
        w = sample((*channels, *kernel), dtype, seed=1)
        output_pads = random.integers(0, strides) if transposed else None
        check_convolution(device, x, w, (strides, pads, dilations), groups, output_pads, case % 3)


@pytest.mark.parametrize("output_pads", [None, np.array([0, 0])])
def test_a_convolution_that_is_unfolded_in_several_parts(device, output_pads):
    x, w = sample((1, 16, 70, 61)), sample((16, 16, 3, 3))
    check_convolution(device, x, w, np.ones((3, 2), int), 1, output_pads)


def windows(x, kernel, strides, pads, ceil):
    """Windows on the last two axes. Padding is -inf, and what ceil mode adds is NaN."""
    padded = np.pad(wide(x), [(0, 0), (0, 0), pads[::2], pads[1::2]], constant_values=-np.inf)
    counts = []
    for axis in range(2):
        room = (padded.shape[2 + axis] - kernel[axis]) / strides[axis]
        count = int(np.ceil(room) if ceil else room) + 1
        starts_outside = (count - 1) * strides[axis] >= x.shape[2 + axis] + pads[axis]
        counts.append(count - (ceil and starts_outside))
    padded = np.pad(padded, [(0, 0), (0, 0), (0, 3), (0, 3)], constant_values=np.nan)
    view = np.lib.stride_tricks.sliding_window_view(padded, kernel, (2, 3))
    return view[:, :, :: strides[0], :: strides[1]][:, :, : counts[0], : counts[1]]


@pytest.mark.parametrize("ceil", [False, True])
@pytest.mark.parametrize("dtype", FLOATS)
def test_random_pooling(device, dtype, ceil):
    random = np.random.default_rng(0)
    for _ in range(30):
        x = sample((2, 3, *random.integers(4, 9, 2)), dtype)
        kernel, strides = random.integers(1, 5, 2), random.integers(1, 4, 2)
        begin = random.integers(0, kernel)
        sides = (*begin, *random.integers(0, kernel - begin))
        y = np.nanmax(windows(x, kernel, strides, sides, ceil), (4, 5)).astype(dtype)
        device.check("MaxPool", x, kernel, strides, 0, sides, [1, 1], ceil, expected=y)

        pads = random.integers(0, kernel // 2 + 1)
        seen = windows(x, kernel, strides, (*pads, *pads), ceil)
        total = np.where(np.isfinite(seen), seen, 0).sum((4, 5))
        for counts_pads, override, divisor in (
            (False, 0, np.isfinite(seen).sum((4, 5))),
            (True, 0, (~np.isnan(seen)).sum((4, 5))),
            (True, 5, 5),
        ):
            arguments = (x, kernel, strides, pads, ceil, counts_pads, override, KEEP)
            device.check(
                "AvgPool2d", *arguments, expected=(total / divisor).astype(dtype), atol=1e-5
            )


@pytest.mark.parametrize("dtype", REALS)
def test_softmax_is_stable_on_every_axis(device, dtype):
    x = sample((2, 3, 4), dtype) + 1000
    for axis in (0, 1, -1):
        shifted = wide(x) - 1000
        logs = shifted - np.logaddexp.reduce(shifted, axis, keepdims=True)
        device.check("LogSoftmax", x, axis, expected=logs.astype(dtype), atol=1e-14)
        device.check("Softmax", x, axis, expected=np.exp(logs).astype(dtype), atol=1e-14)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("shape", [(2, 3), (2, 3, 4), (2, 3, 4, 5)])
def test_batch_norm(device, dtype, shape):
    x = sample(shape, dtype)
    scale, shift, mean, variance = parameters = abs(sample((4, 3), dtype))
    y = ((wide(x).swapaxes(1, -1) - mean) / np.sqrt(wide(variance) + 0.1) * scale + shift).swapaxes(
        1, -1
    )
    saved = [Out((3,)), Out((3,))]
    result, *_ = device.run("BatchNorm", x, *parameters, False, 0.9, 0.1, Out(shape, dtype), *saved)
    np.testing.assert_allclose(result, y, rtol=np.finfo(dtype).eps, atol=1e-5)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize(("inner", "is_scaled"), [((4,), True), ((3, 4), True), ((4,), False)])
def test_layer_norm(device, dtype, inner, is_scaled):
    x = sample((2, 3, 4), dtype)
    axes = tuple(range(-len(inner), 0))
    mean = wide(x).mean(axes, keepdims=True)
    rstd = (wide(x).var(axes, keepdims=True) + 0.1) ** -0.5
    y = (x - mean) * rstd
    scale, shift = sample((2, *inner), dtype) if is_scaled else (None, None)
    expected = [y * scale + shift if is_scaled else y, mean, rstd]
    outputs = [Out(array.shape, dtype) for array in expected]
    results = device.run("LayerNorm", x, inner, scale, shift, 0.1, *outputs)
    for result, array in zip(results, expected, strict=True):
        np.testing.assert_allclose(result, array, rtol=np.finfo(dtype).eps, atol=1e-5)


# Each multiplies a column of numbers by one, on the matrix unit.
ONE = np.ones((1, 1), "float32")
CUBE_CALLS = {
    "Matmul": lambda x, out: (x, ONE, out),
    "Addmm": lambda x, out: (0 * ONE, x, ONE, 1.0, 1.0, out),
    "Convolution": lambda x, out: (
        x[..., None],
        ONE[None],
        None,
        [1],
        [0],
        [1],
        False,
        [],
        1,
        Out((*out.shape, 1)),
    ),
}
# The first needs more fraction bits than fp16 and HF32 have, and the second more range than fp16.
PROBES = np.float32([[1 + 2**-12], [2**20]])
IN_FP32, IN_HF32, IN_FP16 = [1 + 2**-12, 2**20], [1, 2**20], [1, np.inf]


@pytest.mark.parametrize("operator", CUBE_CALLS)
@pytest.mark.parametrize(
    ("soc", "math", "expected"),
    [
        (A2, KEEP, IN_FP32),
        (A2, ALLOW_LOWER, IN_HF32),
        (A2, USE_FP16, IN_FP16),
        (A2, USE_HF32, IN_HF32),
    ],
)
def test_precision_follows_the_chip_and_the_math_type(device, operator, soc, math, expected):
    with device.control.settings(soc=soc):
        result = device.run(operator, *CUBE_CALLS[operator](PROBES, Out((2, 1))), math)
    assert result.ravel().tolist() == expected


@pytest.mark.parametrize("math", [ALLOW_LOWER, USE_FP16])
@pytest.mark.parametrize("operator", CUBE_CALLS)
@pytest.mark.usefixtures("on_310p")
def test_a_310p_rounds_operands_to_fp16(device, operator, math):
    result = device.run(operator, *CUBE_CALLS[operator](PROBES, Out((2, 1))), math)
    assert result.ravel().tolist() == IN_FP16


@pytest.mark.parametrize(("soc", "product"), [(P310, 120_001), (A2, np.inf)])
def test_only_a_310ps_matrix_product_keeps_float_sums(device, soc, product):
    row, ones = np.float32([[60_000, 60_000, 1]]), np.ones((1, 3), "float32")
    convolution = (row[None], ones[None], None, [1], [0], [1], False, [], 1, Out((1, 1, 1)))
    with device.control.settings(soc=soc):
        assert device.run("Matmul", row, ones.T.copy(), Out((1, 1)), USE_FP16).item() == product
        assert device.run("Convolution", *convolution, USE_FP16).item() == np.inf


def test_addmm_rounds_its_product_before_all_but_a_bias(device):
    def addmm(addend, beta, alpha):
        a, c = np.float16([[300]]), np.float16([[addend]])
        return device.run("Addmm", c, a, a, beta, alpha, Out((1, 1), "float16"), KEEP).item()

    assert addmm(-60_000, 1.0, 1.0) == 30_000
    assert addmm(-30_000, 2.0, 1.0) == addmm(0, 1.0, 0.125) == np.inf


def test_addmm_takes_a_tiny_factor_for_zero(device):
    large = ONE * 1e8
    assert device.run("Addmm", large, large, ONE, 1e-8, 1e-8, Out((1, 1)), KEEP).item() == 0


@pytest.mark.parametrize("operator", CUBE_CALLS)
@pytest.mark.parametrize(
    ("soc", "math", "words"),
    [(P310, KEEP, "cannot keep float"), (P310, USE_HF32, "chip with HF32"), (A2, 4, "not 0 to 3")],
)
def test_a_math_type_that_the_chip_lacks_is_caught(device, operator, soc, math, words):
    with device.control.settings(soc=soc), violation(device, INVALID_ARGUMENT, words):
        device.run(operator, *CUBE_CALLS[operator](PROBES, Out((2, 1))), math)


def test_a2_can_be_made_to_refuse_an_exact_convolution(device):
    arguments = CUBE_CALLS["Convolution"](PROBES, Out((2, 1)))
    with device.control.settings(fp32_convolution="refuse"):
        with declined(INVALID_ARGUMENT, "not supported with cubeMathType 0"):
            device.run("Convolution", *arguments, KEEP)
        assert device.run("Convolution", *arguments, ALLOW_LOWER).ravel().tolist() == IN_HF32
