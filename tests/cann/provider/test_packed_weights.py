"""What depends only on a constant weight is done at load, and costs no accuracy."""

import json
import tempfile
from contextlib import contextmanager
from pathlib import Path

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

pytestmark = [pytest.mark.native, pytest.mark.emulated]

FLOAT16, FRACTAL_NZ = 1, 29
FAST = {"precision_mode": "allow_fp32_to_fp16"}
FORCED = {"precision_mode": "force_fp16"}

MATMUL = Product("MatMul", (170, 150), (150, 160))
GEMM = Product("Gemm", (176, 150), (160, 150), (160,), transB=1)
CONV = Product("Conv", (2, 16, 24, 20), (64, 16, 3, 3), (64,), pads=[1, 0, 1, 2])
OTHERS = [
    Product("Gemm", (150, 170), (150, 160), (170, 1), transA=1, alpha=0.3, beta=2.0),
    Product("MatMul", (3, 1, 37, 300), (300, 200)),
    Product("MatMul", (1, 300), (300, 200)),
    Product("Conv", (1, 96, 20, 21), (112, 96, 1, 1), strides=[1, 2]),
    Product("Conv", (1, 24, 900), (128, 24, 5), (128,), dilations=[3], strides=[2]),
    Product("Conv", (1, 8, 9, 10, 12), (64, 8, 2, 3, 3)),
    Product("Conv", (1, 48, 24, 24), (72, 12, 3, 3), (72,), group=4),
    Product("ConvTranspose", (1, 64, 24, 24), (64, 8, 3, 3), (16,), group=2, strides=[2, 1]),
]


def launches(emulator, product, session, operands, tolerance, note=""):
    with counting(emulator) as counts:
        product.check(session, operands, tolerance, note)
    return kernels(counts)


@contextmanager
def logging(emulator, parent):
    """Gives a list that, once the block has ended, holds the distinct calls that were launched."""
    folder, calls = Path(tempfile.mkdtemp(dir=parent)), []
    with emulator.settings(call_log=str(folder)):
        yield calls
    [log] = folder.iterdir()
    calls += [call for call in map(json.loads, log.read_text().splitlines()) if call["count"]]


def test_a_packed_weight_is_exact_for_any_input(host, emulator):
    cann = host.load(soc="Ascend310P3")
    for product in (MATMUL, CONV):
        x, w, *bias = product.operands()
        for note, *operands in harsh(x, w):
            operands += [0 * each for each in bias]
            session = product.open_with_weights(cann, operands)
            launched = launches(emulator, product, session, operands, EXACT, note)
            if note in {"ordinary", "large", "tiny", "three sizes", "infinities and NaN"}:
                assert launched["Matmul"] == 4, note
                assert sum(launched.values()) <= 45, note


def test_the_bands_reach_as_far_as_the_weight_can_show(host):
    """Each row of the input has one huge element, which meets the least weight of a column."""
    cann = host.load(soc="Ascend310P3")
    x, w = map(away_from_zero, MATMUL.operands())
    for least in (2**-10, 2**-24, 2**-40, 2**-70, 2**-100, 0):
        weights = np.float32(w * np.where(np.eye(*w.shape), least, 1))
        session = MATMUL.open_with_weights(cann, [x, weights])
        for huge in (2.0**12, 2.0**27, 2.0**45, 2.0**70, 2.0**110):
            loud = np.float32(x * np.where(np.eye(*x.shape), huge, 1))
            MATMUL.check(session, [loud, weights], EXACT, f"{huge} meets {least}")
        MATMUL.check(session, [np.eye(*x.shape, dtype="f"), weights], 2**-22, f"{least} alone")
        MATMUL.check(session, [sprinkled(x, np.inf, -np.inf, np.nan), weights], EXACT)


def test_a_sparse_weight_picks_out_elements_of_every_size(host):
    cann = host.load(soc="Ascend310P3")
    product = Product("MatMul", (300, 128), (128, 128))
    x = np.float32(2 ** np.random.default_rng(0).uniform(-149, 127.9, (300, 128)))
    operands = [x, np.eye(128, dtype=np.float32)]
    product.check(product.open_with_weights(cann, operands), operands, 2**-22)

    x, w = MATMUL.operands()
    scales = np.logspace(-20, 20, len(w), dtype=np.float32)
    for weights in (w, mostly_zeros(w)):
        operands = [x * scales, weights / scales[:, None]]
        MATMUL.check(MATMUL.open_with_weights(cann, operands), operands, EXACT)


def test_a_scaled_weight_keeps_float32s_range(host, emulator):
    cann = host.load(soc="Ascend310P3")
    for product, most in [(MATMUL, 15), (CONV, 31)]:
        x, w, *bias = map(away_from_zero, product.operands())
        cases = [*rescaled(x, w), ("outliers", sprinkled(x, 1e30), w)]
        for note, *operands in [*cases, ("not finite", sprinkled(x, np.inf, np.nan), w)]:
            operands += [0 * each for each in bias]
            session = product.open_with_weights(cann, operands, **FAST)
            launched = launches(emulator, product, session, operands, THREE_DIGITS, note)
            assert sum(launched.values()) <= most, note


@pytest.mark.parametrize(
    ("soc", "shortcuts"),
    [
        *[(soc, "accept") for soc in ("Ascend310P3", "Ascend310B4", "Ascend910A")],
        *[(soc, "refuse") for soc in ("Ascend310P3", "Ascend910B3")],
    ],
)
def test_every_form_is_right_with_and_without_shortcuts(host, soc, shortcuts):
    cann = host.load(soc=soc, shortcuts=shortcuts)
    for product in (MATMUL, GEMM, CONV, *OTHERS):
        for dtype, options, tolerance in [
            ("float32", {}, EXACT),
            ("float32", FAST, THREE_DIGITS),
            ("float32", FORCED, THREE_DIGITS),
            ("float16", {}, THREE_DIGITS),
        ]:
            operands = list(map(away_from_zero, product.operands(dtype)))
            session = product.open_with_weights(cann, operands, **options)
            product.check(session, operands, tolerance, f"{dtype} {options}")


def test_a_run_gives_cann_no_weight_to_convert(host, emulator, tmp_path):
    def weight_of(product, operator, dtype, **options):
        """The weight as the operator got it."""
        operands = product.operands(dtype)
        session = product.open_with_weights(cann, operands, **options)
        with logging(emulator, tmp_path) as calls:
            product.check(session, operands, THREE_DIGITS)
        [call] = [call for call in calls if call["op"] == operator]
        return call["args"][2 if operator == "Addmm" else 1]["tensor"]

    cann = host.load(soc="Ascend310P3")
    assert weight_of(MATMUL, "Matmul", "float16")["format"] == FRACTAL_NZ
    assert weight_of(GEMM, "Addmm", "float16")["format"] == FRACTAL_NZ
    assert weight_of(GEMM, "Addmm", "float32", **FORCED)["type"] == FLOAT16
    for dtype, options in [("float16", {}), ("float32", FORCED), ("float32", FAST)]:
        assert "storage_format" in weight_of(CONV, "Convolution", dtype, **options)


def test_a_1x1_convolution_on_an_a2_has_three_axes(host, emulator, tmp_path):
    cann = host.load()
    for product, axes in [
        (Product("Conv", (2, 6, 5, 7), (4, 6, 1, 1), (4,)), 3),
        (Product("Conv", (2, 6, 5, 8), (4, 6, 1, 1), strides=[2, 3]), 3),
        (Product("Conv", (2, 6, 9), (4, 6, 1), strides=[2]), 3),
        (Product("Conv", (2, 6, 5, 7), (4, 3, 1, 1), group=2), 2),
        (Product("Conv", (2, 6, 5, 7), (4, 6, 1, 1), pads=[1, 1, 1, 1]), 2),
        (Product("Conv", (1, 2, 255, 257), (2, 2, 1, 1)), 2),
    ]:
        session = product.open(cann)
        with logging(emulator, tmp_path) as calls:
            product.check(session, product.operands(), EXACT)
        assert [len(call["args"][3]["ints"]) for call in calls] == [axes], product


def test_a_310b_convolves_with_the_operators_that_it_has(host, emulator):
    cann = host.load(soc="Ascend310B4")
    for product, is_native in [
        (CONV, True),
        (Product("Conv", (2, 6, 19), (4, 3, 3), (4,), group=2, pads=[2, 1], strides=[2]), True),
        (Product("Conv", (1, 2, 4097), (2, 2, 3)), False),
        (Product("Conv", (1, 4, 4, 5, 6), (3, 4, 2, 2, 3), (3,)), False),
        (Product("ConvTranspose", (2, 4, 9), (4, 3, 5), group=2, strides=[3]), False),
        (Product("ConvTranspose", (2, 6, 5, 4), (6, 4, 3, 3), (4,), strides=[2, 1]), False),
    ]:
        for dtype, tolerance in [("float32", EXACT), ("float16", THREE_DIGITS)]:
            session = product.open(cann, dtype)
            launched = launches(emulator, product, session, product.operands(dtype), tolerance)
            assert ("Convolution" in launched) == is_native, (product, dtype)


def test_an_a2_gets_no_transposed_convolution_of_very_wide_rows(host, emulator):
    cann = host.load()
    for height, width, is_native in [(4, 4000, True), (4, 4096, False), (9, 2800, False)]:
        product = Product("ConvTranspose", (1, 1, height, width), (1, 1, 3, 5), strides=[3, 1])
        launched = launches(emulator, product, product.open(cann), product.operands(), EXACT)
        assert ("Convolution" in launched) == is_native, product


def test_packed_weights_are_replayed_and_released(host, emulator):
    cann = host.load(soc="Ascend310P3")
    for product, options, tolerance in [(GEMM, {}, EXACT), (CONV, FORCED, THREE_DIGITS)]:
        operands = product.operands()
        session = product.open_with_weights(cann, operands, **options, **CAPTURE)
        for _ in range(3):
            product.run(session, operands)
        operands[0] = -2 * operands[0]
        assert launches(emulator, product, session, operands, tolerance) == {}
    del session
    assert emulator.counters()["live.tensors"] == 0
