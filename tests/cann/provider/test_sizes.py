"""A node that was accepted runs past each of CANN's limits on extents and ranks."""

import numpy as np
import pytest
from cann.provider.products import EXACT, THREE_DIGITS, Product, away_from_zero
from support.checks import Checked, error_of
from support.models import floats, parse

pytestmark = [pytest.mark.native, pytest.mark.emulated]

MILLION = 1_000_000


def long_convolutions(limit):
    over = limit + 1
    return [
        Product("Conv", (1, 1, over), (2, 1, 3), (2,), pads=[1, 1]),
        # Only its explicit padding takes it past the limit.
        Product("Conv", (1, 1, limit), (1, 1, 2), pads=[0, 1]),
        Product("Conv", (1, 2, over, 1), (2, 1, 3, 1), group=2, strides=[3, 1], dilations=[2, 1]),
        Product("Conv", (1, 1, 1, 1, over), (1, 1, 1, 1, 2), strides=[1, 1, 2]),
        Product("ConvTranspose", (1, 1, over), (1, 1, 3), (1,), strides=[2], pads=[1, 0]),
        Product("ConvTranspose", (1, 1, 1, over), (1, 1, 1, 2)),
    ]


MANY = [
    Product("Conv", (MILLION + 1, 1, 1), (1, 1, 1)),
    Product("Conv", (1, MILLION + 1, 1), (1, MILLION + 1, 1)),
    Product("Conv", (1, 1, 1), (MILLION + 1, 1, 1)),
    Product("Conv", (1, 65_536, 2), (65_536, 1, 2), group=65_536),
    Product("ConvTranspose", (1, 1, 1), (1, MILLION + 1, 1)),
]
WIDE_WINDOWS = [
    Product("Conv", (1, 2, 900), (3, 2, 400), strides=[160]),
    Product("Conv", (1, 2, 900), (3, 2, 3), dilations=[256], pads=[300, 300]),
    Product("Conv", (2, 2, 2, 3, 130), (2, 1, 2, 2, 2), group=2, strides=[1, 1, 64]),
    Product("Conv", (1, 1, 1, 1, 600), (1, 1, 1, 1, 512)),
    Product("ConvTranspose", (1, 3, 5), (3, 2, 1024), strides=[256], output_padding=[3]),
    Product("ConvTranspose", (1, 2, 3, 3), (2, 2, 3, 3), dilations=[1, 128]),
    Product("ConvTranspose", (1, 1, 3, 5, 5), (1, 1, 1, 1, 1), pads=[1] * 6),
    Product("ConvTranspose", (2, 4, 2, 3, 2), (4, 2, 3, 3, 3), (4,), group=2, strides=[2, 2, 64]),
]


def check(cann, products, dtype="float32", **options):
    tolerance = EXACT if dtype == "float32" and not options else THREE_DIGITS
    for product in products:
        product.check(product.open(cann, dtype, **options), product.operands(dtype), tolerance)


def test_convolutions_past_an_a2s_limits(host):
    cann = host.load()
    check(cann, long_convolutions(MILLION) + MANY + WIDE_WINDOWS)
    check(cann, long_convolutions(MILLION)[:1] + WIDE_WINDOWS, "float16")
    check(cann, WIDE_WINDOWS, precision_mode="allow_mix_precision")


def test_convolutions_past_a_310ps_limits(host):
    cann = host.load(soc="Ascend310P3")
    products = long_convolutions(4096) + WIDE_WINDOWS
    check(cann, products)
    check(cann, products + MANY, "float16")
    # These are large enough to be scaled.
    scaled = [
        Product("Conv", (1, 16, 4097), (32, 16, 3)),
        Product("ConvTranspose", (1, 32, 4097), (32, 8, 4), strides=[2]),
        Product("Conv", (1, 8, 8, 12, 12), (16, 8, 3, 3, 3)),
    ]
    check(cann, products + scaled, precision_mode="allow_fp32_to_fp16")
    for product in products:
        operands = [away_from_zero(x) for x in product.operands()]
        product.check(product.open(cann, precision_mode="force_fp16"), operands, THREE_DIGITS)


def test_a_kernel_that_turns_out_empty_is_an_error(host):
    product = Product("Conv", (1, 1, 4), (1, 1, 0))
    session = product.open(host.load(soc="Ascend310P3"))
    assert "Conv_0" in error_of(product.run, session, product.operands())


def test_products_of_many_tiles_need_bounded_memory(host):
    cann = host.load(soc="Ascend310P3")
    check(
        cann,
        [
            Product("MatMul", (40, 30_000), (30_000, 40)),
            Product("Gemm", (1100, 48), (48, 1030), (1100, 1030)),
            Product("MatMul", (3, 5, 1, 300), (5, 300, 300)),
        ],
    )
    # Unfolded at once, its windows would take 128 MB, and their products as much again.
    product = Product("Conv", (1, 1, 125_000), (1, 1, 256))
    session = product.open(cann, npu_mem_limit=str(40 << 20))
    ones = [np.ones(shape, np.float32) for shape in product.shapes]
    assert np.all(product.run(session, ones) == 256)


def test_a_first_run_needs_little_more_memory_than_it_keeps(host):
    # The parts of its exact product take 14 MB, and the workspaces come after them.
    product = Product("MatMul", (256, 512), (512, 256))
    session = product.open(host.load(soc="Ascend310P3"), npu_mem_limit=str(18 << 20))
    ones = [np.ones(shape, np.float32) for shape in product.shapes]
    assert np.all(product.run(session, ones) == 512)


#: No two neighbours among these axes can be joined.
EVEN, ODD = (2, 1) * 5, (1, 2) * 5
FULL = (2,) * 10
ANY_RANK = [
    ("(float[] a, float[] b) => (y) { y = Add(a, b) }", EVEN, ODD),
    ("(double[] a, double[] b) => (y) { y = Mul(a, b) }", EVEN[:6], ODD[:6]),
    ("(float[] a, float[] b) => (y) { c = Less(a, b) y = Where(c, a, b) }", EVEN, ODD),
    ("(float[] a, float[] b) => (y) { y = MatMul(a, b) }", (*EVEN, 3, 4), (*ODD, 4, 2)),
    ("(float[] a, float[] b) => (y) { s = Shape(b) y = Expand(a, s) }", EVEN, ODD),
    ("(float[] a) => (y) { y = Transpose(a) }", FULL),
    ("(float[] a) => (y) { y = ReduceMean<axes = [0, 2, 4, 6, 9]>(a) }", FULL),
    ("(float[] a) => (y) { y = ReduceMax<axes = [1], keepdims = 0>(a) }", FULL),
    ("(float[] a) => (y) { y = Softmax<axis = 3>(a) }", FULL),
    ("(float[] a) => (y) { y = Concat<axis = 5>(a, a) }", FULL),
    (f"(float[] a) => (y) <int64[20] p = {{{'1, 0, ' * 9} 1, 2}}> {{ y = Pad(a, p) }}", FULL),
    (
        """(float[] a) => (y)
        <int64[2] at = {0, 7}, int64[2] back = {-1, -1}, int64[2] end = {-9, -9}>
        { y = Slice(a, back, end, at, back) }""",
        FULL,
    ),
]


def test_tensors_of_unknown_rank_may_have_more_axes_than_cann_takes(host):
    cann = host.load()
    for text, *shapes in ANY_RANK:
        dtype = "float64" if "double" in text else "float32"
        feeds = {
            name: floats(*shape).astype(dtype) for name, shape in zip("ab", shapes, strict=False)
        }
        Checked(cann, parse(text)).run(**feeds)
