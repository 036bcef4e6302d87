"""Float32 products give float32's results on every chip, unless `precision_mode` asks for less."""

import numpy as np
import pytest
from cann.provider.products import (
    EXACT,
    THREE_DIGITS,
    Product,
    away_from_zero,
    harsh,
    mostly_zeros,
    rescaled,
    sprinkled,
)
from cann.provider.support import CAPTURE, counting, kernels
from support.checks import Checked
from support.models import floats, parse

from epforge.models import NAMES, generate
from epforge.smoke.plugin import open_on_cpu
from epforge.verify.compare import network_error

pytestmark = pytest.mark.native

EXACT_MODES = ["force_fp32", "must_keep_origin_dtype"]
FAST_MODES = ["allow_fp32_to_fp16", "allow_mix_precision"]
MODES = [*EXACT_MODES, *FAST_MODES, "force_fp16"]

MATMUL = Product("MatMul", (170, 150), (150, 160))
CONV = Product("Conv", (2, 16, 24, 20), (64, 16, 3, 3), pads=[1, 1, 1, 1])
#: A 310P gives these to its matrix unit.
LARGE = [
    MATMUL,
    CONV,
    Product("MatMul", (2, 1, 110, 120), (3, 120, 130)),
    Product("Gemm", (150, 170), (160, 150), transA=1, transB=1, alpha=0.3),
    Product("Conv", (1, 48, 900), (128, 24, 5), group=2, dilations=[3], strides=[2], pads=[0, 4]),
    Product("ConvTranspose", (1, 128, 16, 16), (128, 40, 4, 4), strides=[2, 2], pads=[1, 0, 1, 2]),
]
#: These are too small or too thin for that to pay.
SMALL = [
    Product("MatMul", (5, 7), (7, 6)),
    Product("MatMul", (2, 300), (300, 400)),
    Product("Conv", (2, 8, 9, 9), (8, 1, 3, 3), group=8, pads=[1, 1, 1, 1]),
    Product("Conv", (1, 4, 4, 5, 6), (3, 4, 2, 2, 3)),
    Product("ConvTranspose", (2, 4, 9), (4, 3, 5), group=2, strides=[3], dilations=[2]),
]
WITH_BIAS = [
    Product("Gemm", (170, 150), (150, 160), (170, 1), alpha=1e-8, beta=3e-8),
    Product("Conv", (1, 32, 20, 20), (64, 32, 3, 3), (64,)),
    Product("ConvTranspose", (2, 6, 5, 4), (6, 4, 3, 3), (8,), group=2, strides=[2, 1]),
]


def check_harsh_operands(cann, product, **options):
    session = product.open(cann, **options)
    for note, x, w in harsh(*product.operands()):
        product.check(session, [x, w], EXACT, note)


def rounds(cann, product, **options):
    """Whether an operand loses the bits that float16 and HF32 lack."""
    fine = np.float32(1 + 2**-15)
    x, w = map(np.zeros_like, product.operands())
    w.flat[0] = 1
    return {fine: False, 1: True}[product.run(product.open(cann, **options), [x + fine, w]).max()]


def test_the_device_keeps_float32(cann):
    assert cann.precision == "fp32"
    for product in (MATMUL, CONV):
        assert not rounds(cann, product)
        for mode in EXACT_MODES:
            assert not rounds(cann, product, precision_mode=mode)
        assert rounds(cann, product, precision_mode="force_fp16")


@pytest.mark.parametrize("mode", MODES)
def test_no_mode_touches_other_operators(cann, mode):
    model = parse("(float[64] x) => (y) { a = Mul(x, x) y = Add(a, x) }")
    Checked(cann, model, options={"precision_mode": mode}).run(x=1000 * floats(64))


@pytest.mark.emulated
def test_an_a2_lowers_float32_only_in_two_modes(host):
    cann = host.load(soc="Ascend910B4")
    assert "speed_hint" not in cann.devices[0].ep_metadata
    for product in (MATMUL, CONV):
        lowering = [mode for mode in MODES if rounds(cann, product, precision_mode=mode)]
        assert lowering == ["allow_mix_precision", "force_fp16"]
    for product in WITH_BIAS:
        product.check(product.open(cann), product.operands(), EXACT)


@pytest.mark.emulated
def test_an_a2_that_refuses_fp32_convolution_still_keeps_float32(host):
    """CANN's documentation and its source disagree on whether it does."""
    cann = host.load(fp32_convolution="refuse")
    for product in (CONV, *SMALL[2:]):
        check_harsh_operands(cann, product)
    assert not rounds(cann, CONV, precision_mode="force_fp32")


@pytest.mark.emulated
def test_a_310p_judges_each_output_by_its_own_terms(host, emulator):
    cann = host.load(soc="Ascend310P3")
    assert cann.precision == "fp32"
    assert "precision_mode=allow_fp32_to_fp16" in cann.devices[0].ep_metadata["speed_hint"]
    for product in LARGE + SMALL:
        with counting(emulator) as counts:
            check_harsh_operands(cann, product)
        assert ("Matmul" in kernels(counts)) == (product in LARGE), product
    for product in WITH_BIAS:
        product.check(product.open(cann), product.operands(), EXACT)
    for mode in EXACT_MODES:
        assert not rounds(cann, MATMUL, precision_mode=mode)
        assert not rounds(cann, CONV, precision_mode=mode)


@pytest.mark.emulated
def test_a_310p_keeps_the_digits_of_elements_far_below_their_rows_largest(host):
    """The identity picks out each element. The limits are those that docs/cann.md states."""
    cann = host.load(soc="Ascend310P3")
    product = Product("MatMul", (300, 128), (128, 128))
    session = product.open(cann)
    random = np.random.default_rng(0)
    identity = np.eye(128, dtype=np.float32)

    def spread(bits):
        return np.float32(2 ** random.uniform(-bits, 0, (300, 128)))

    rows = np.float32(2 ** random.uniform(-40, 120, (300, 1)))
    product.check(session, [rows * spread(84), identity], 2**-22)
    three_sizes = spread(27) * np.float32(random.choice([1e38, 1e5, 1e-28], (300, 128)))
    product.check(session, [three_sizes, identity], 2**-22)
    features = np.float32(2 ** np.linspace(-70, 70, 128))
    product.check(session, [spread(8) * features, identity], 2**-22)
    x = spread(120)
    errors = abs(product.run(session, [x, identity]) - x)
    assert np.all(errors <= 2**-22 * x + 2**-100 * x.max(axis=1, keepdims=True))


@pytest.mark.emulated
def test_a_310p_balances_the_scales_along_the_depth(host):
    cann = host.load(soc="Ascend310P3")
    session = MATMUL.open(cann)
    x, w = MATMUL.operands()
    depth = len(w)
    for decades in (12, 20):
        scales = np.logspace(-decades, decades, depth, dtype=np.float32)
        for weights in (w, mostly_zeros(w), np.eye(*w.shape, dtype=np.float32)):
            operands = [x * scales, weights / scales[:, None]]
            MATMUL.check(session, operands, EXACT, f"inverse scales to 1e{decades}")
            operands[0] = sprinkled(operands[0], np.inf, np.nan)
            MATMUL.check(session, operands, EXACT, "the same with infinities and NaN")

    loud = np.float32([3e38, 1e28, 1e18, 1e8, *[1e-5] * (depth - 4)])
    MATMUL.check(session, [np.sign(x) * loud, w * (loud < 1)[:, None]], EXACT, "silenced inputs")
    MATMUL.check(session, [x * (loud < 1), np.sign(w) * loud[:, None]], EXACT, "silenced weights")


@pytest.mark.emulated
@pytest.mark.parametrize("soc", ["Ascend910B3", "Ascend310P3"])
def test_a_float16_average_is_rounded_once(host, soc):
    cann = host.load(soc=soc)
    for side, rank in [(3, 2), (31, 2), (31, 1), (5, 3)]:
        window = {"kernel_shape": [side] * rank, "pads": [0] * rank + [side - 1] * rank}
        pool = Product("AveragePool", (1, 2, *[side] * rank), **window)
        session = pool.open(cann, "float16")
        [x] = pool.operands("float16")
        for value in (65504, 1e-3, 1e-7):
            level = np.full_like(x, value)
            np.testing.assert_array_equal(pool.run(session, [level]), level, repr(pool))
        pool.check(session, [abs(x)], 1.01 * 2**-11)


@pytest.mark.emulated
def test_a_310p_averages_in_float32(host):
    cann = host.load(soc="Ascend310P3")
    x = sprinkled(floats(2, 3, 8, 8) * 1e6, 1e30, np.inf, np.nan)
    for pads in ([0, 0, 0, 0], [1, 1, 1, 1]):
        pool = Product("AveragePool", x.shape, kernel_shape=[3, 3], pads=pads)
        pool.check(pool.open(cann), [x], EXACT)
    session = cann.open(parse("(float[1, 1, 1, 2] x) => (y) { y = GlobalAveragePool(x) }"))
    assert session.run({"x": np.float32([[[[1e6, 1e6 + 1]]]])})[0].item() == 1e6 + 0.5


@pytest.mark.emulated
def test_the_fast_modes_of_a_310p_keep_float32s_range(host, emulator):
    cann = host.load(soc="Ascend310P3")
    for product in LARGE + SMALL:
        session = product.open(cann, precision_mode="allow_fp32_to_fp16")
        x, w = map(away_from_zero, product.operands())
        cases = [*rescaled(x, w), ("alike", x * 0 + 7e4, w * 0 + 7e4)]
        cases += [("outliers", sprinkled(x, 1e30), w), ("NaN", sprinkled(x, np.nan), w)]
        for note, *operands in cases:
            product.check(session, operands, THREE_DIGITS, note)
    strided = Product(
        "ConvTranspose", (1, 64, 24, 24), (64, 8, 3, 3), (16,), group=2, strides=[2, 1]
    )
    for product in [*WITH_BIAS, strided]:
        session = product.open(cann, precision_mode="allow_fp32_to_fp16")
        product.check(session, product.operands(), THREE_DIGITS)

    for mode in FAST_MODES:
        for product, kernel in [(MATMUL, "Matmul"), (CONV, "Convolution")]:
            with counting(emulator) as counts:
                assert rounds(cann, product, precision_mode=mode)
            assert kernels(counts)[kernel] == 1
            session = product.open(cann, precision_mode=mode)
            x, w = product.operands()
            product.check(session, [sprinkled(x * 1e6, np.inf), w], THREE_DIGITS)


@pytest.mark.emulated
def test_a_310p_replays_exact_products_and_allocates_nothing_when_warm(host, emulator):
    cann = host.load(soc="Ascend310P3")
    fast = {"precision_mode": "allow_fp32_to_fp16"}
    for options, tolerance in [({}, EXACT), (CAPTURE, EXACT), (CAPTURE | fast, THREE_DIGITS)]:
        for product in (CONV, LARGE[-1]):
            session = product.open(cann, **options)
            for _ in range(3):
                product.run(session, product.operands())
            _, *operands = next(rescaled(*product.operands()))
            with counting(emulator) as counts:
                product.check(session, operands, tolerance)
            assert (counts["allocations"], counts["synchronizations"]) == (0, 1)
            assert (counts["launches"] == 0) == bool(options)


@pytest.mark.emulated
def test_a_310p_runs_every_network_whole(host):
    cann = host.load(soc="Ascend310P3")
    fast = {"precision_mode": "allow_fp32_to_fp16"}
    for name in NAMES:
        for dtype, options, tolerance in [
            ("float32", {}, 1e-5),
            ("float32", fast, 2e-2),
            ("float16", {}, 2e-2),
        ]:
            network = generate(name, dtype)
            session, feeds = cann.open(network.model, options=options), network.feeds(batch=2)
            expected = open_on_cpu(network.model).run(feeds)
            assert len(session.placement.partitions) == 1
            assert network_error(session.run(feeds), expected) <= tolerance, (name, dtype, options)


@pytest.mark.emulated
@pytest.mark.parametrize("soc", ["Ascend910B3", "Ascend310P3"])
def test_a_float16_gemm_rounds_only_its_result(host, soc):
    cann = host.load(soc=soc)
    a, b = np.full((2, 64), 40, np.float16), np.full((64, 3), 40, np.float16)
    for c, attributes, expected in [
        (None, {"alpha": 0.125}, 12_800),
        (None, {"alpha": 2e-8}, 102_400 * 2e-8),
        (np.full(3, 8), {"alpha": 0.125}, 12_808),
        (np.full((2, 3), -60_000), {}, 42_400),
        (np.full(3, -60_000), {}, 42_400),
        (np.full(3, -1), {"beta": 102_000.0}, 400),
        (np.full(3, np.nan), {"alpha": 0.5, "beta": 0.0}, 51_200),
    ]:
        operands = [a, b] if c is None else [a, b, np.float16(c)]
        gemm = Product("Gemm", *(operand.shape for operand in operands), **attributes)
        y = gemm.run(gemm.open(cann, "float16"), operands)
        np.testing.assert_array_equal(y, np.full((2, 3), expected, np.float16), repr(gemm))


@pytest.mark.emulated
@pytest.mark.parametrize("soc", ["Ascend910B3", "Ascend310P3"])
def test_nan_stays_nan_through_pools_and_activations(host, soc):
    cann = host.load(soc=soc)
    nodes = [
        *(f"{name}Pool<kernel_shape = [2, 2]>" for name in ("Max", "Average")),
        *(f"{name}Pool<kernel_shape = [3, 3], pads = [2, 0, 0, 2]>" for name in ("Max", "Average")),
        *("GlobalMaxPool", "GlobalAveragePool", "Relu", "LeakyRelu", "Elu", "Selu", "Gelu"),
        *("HardSigmoid", "HardSwish", "Mish", "Sigmoid", "Softplus", "Tanh"),
    ]
    for dtype, name in [("float32", "float"), ("float16", "float16")]:
        # Each plane has its NaN in another place.
        x = np.where(np.eye(4), np.nan, 1).reshape(1, 4, 2, 2).astype(dtype)
        for node in nodes:
            model = parse(f"({name}[1, 4, 2, 2] x) => (y) {{ y = {node}(x) }}", opset=20)
            [y] = cann.open(model, optimize=False).run({"x": x})
            assert np.isnan(y).any(axis=(2, 3)).all(), node
