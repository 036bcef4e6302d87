"""The operators for decoders: their results, and the limits that CANN sets them."""

import numpy as np
import pytest
from cann.emulator.acl import INVALID_ARGUMENT, KERNEL_FAULT
from cann.emulator.device import ND, sample, violation

pytestmark = [pytest.mark.emulated, pytest.mark.native]

UNLIMITED = 2**31 - 1
TRIANGLE = np.triu(np.ones((2048, 2048), bool), 1)


def halves(*shape, seed=0):
    return sample(shape, "float16", seed)


def call(device, operator, *arguments, outputs):
    """Labels each array as ND. Returns the arrays at the places `outputs`, after the call."""
    made = [device.tensor(a, label=ND) if isinstance(a, np.ndarray) else a for a in arguments]
    device.run(operator, *made)
    return [device.read(made[place]) for place in outputs]


def attend(device, q, k, v, lengths=None, mask=None, mode=0, before=UNLIMITED):
    heads, out = (q.shape[1], 0.25), np.zeros_like(q)
    if q.shape[2] == 1:
        operator = "IncreFlashAttentionV4"
        lists = [device.tensor_list([x], ND) for x in (k, v)]
        operands = q, *lists, None, mask, lengths, *[None] * 9, *heads, b"BNSD", k.shape[1], 0, 0
    else:
        operator = "PromptFlashAttentionV3"
        reach = before, 0 if mode else UNLIMITED
        operands = q, k, v, None, mask, None, lengths, *[None] * 5, *heads, *reach
        operands += b"BNSD", k.shape[1], mode, 0
    return call(device, operator, *operands, out, outputs=[-1])[0]


def attention(q, k, v, is_seen):
    k, v = (np.repeat(x.astype(float), q.shape[1] // x.shape[1], 1) for x in (k, v))
    weights = np.where(is_seen, np.exp(0.25 * q @ k.swapaxes(2, 3)), 0)
    return weights / weights.sum(-1, keepdims=True) @ v


K, V = halves(2, 2, 9, 16, seed=1), halves(2, 2, 9, 16, seed=2)
ENDS = np.array([9, 6]).reshape(2, 1, 1, 1)
KEY, QUERY = np.arange(9), np.arange(4)[:, None]


@pytest.mark.parametrize(
    ("count", "arguments", "is_seen"),
    [
        (1, {}, True),
        (4, {}, True),
        (4, {"mode": 2, "mask": TRIANGLE}, KEY <= QUERY),
        (4, {"mode": 3, "mask": TRIANGLE}, KEY <= QUERY + ENDS - 4),
        (4, {"mode": 4, "mask": TRIANGLE, "before": 2}, abs(QUERY + ENDS - 5 - KEY) <= 1),
        (1, {"mask": np.tile(KEY % 2 == 1, (2, 1, 1, 1))}, KEY % 2 == 0),
        (4, {"mask": np.tile(KEY == QUERY, (2, 1, 1, 1))}, KEY != QUERY),
    ],
)
def test_attention_reads_only_its_lengths(device, count, arguments, is_seen):
    q, k, v = halves(2, 4, count, 16), K.copy(), V.copy()
    k[1, :, 6:] = v[1, :, 6:] = np.nan
    result = attend(device, q, k, v, (9, 6), **arguments)
    np.testing.assert_allclose(result, attention(q, K, V, is_seen & (KEY < ENDS)), atol=4e-3)


def test_a_mask_hides_a_nan_key_but_not_a_nan_value(device):
    k, v = K.copy(), V.copy()
    k[0, :, 8] = v[1, :, 8] = np.nan
    result = attend(device, halves(2, 4, 1, 16), k, v, mask=np.tile(KEY == 8, (2, 1, 1, 1)))
    assert np.isfinite(result[0]).all()
    assert np.isnan(result[1]).all()


@pytest.mark.parametrize("count", [1, 4])
@pytest.mark.parametrize(
    ("heads", "shared", "width", "arguments", "words"),
    [
        (4, 2, 24, {}, "multiple of 16"),
        (4, 2, 528, {}, "up to 512"),
        (65, 1, 16, {}, "1 to 64 heads"),
        (3, 2, 16, {}, "1 to 64 heads"),
        (264, 8, 16, {}, "too large"),
        (4, 2, 16, {"lengths": (10,)}, "a length is not"),
        (4, 2, 16, {"lengths": (1, 2, 3)}, "one length, or B"),
        (4, 2, 16, {"mask": np.zeros((2, 1, 1, 8), bool)}, "attenMask has shape"),
    ],
)
def test_limits_of_attention(device, count, heads, shared, width, arguments, words):
    cache = halves(2, shared, 9, width)
    with violation(device, INVALID_ARGUMENT, words):
        attend(device, halves(2, heads, count, width), cache, cache, **arguments)


def test_attention_takes_no_float32(device):
    with violation(device, INVALID_ARGUMENT, "cannot have type float"):
        attend(device, *[sample((1, 1, 4, 16))] * 3)


def test_a_wrong_triangle_or_a_query_without_keys_is_a_fault(device):
    q = halves(2, 4, 4, 16)
    with violation(device, KERNEL_FAULT, "above the diagonal"):
        attend(device, q, K, V, mask=~TRIANGLE, mode=3)
    with violation(device, KERNEL_FAULT, "saw no key"):
        attend(device, q, K, V, (3,), mask=TRIANGLE, mode=3)


def rotate(device, shape, table, mode):
    x, cos, sin = sample(shape), sample(table, seed=1), sample(table, seed=2)
    [y] = call(device, "RotaryPositionEmbedding", x, cos, sin, mode, 0 * x, outputs=[-1])
    return y, x, cos, sin


@pytest.mark.parametrize(
    ("mode", "partners", "signs"),
    [(0, [2, 3, 0, 1], [-1, -1, 1, 1]), (1, [1, 0, 3, 2], [-1, 1, -1, 1])],
)
def test_rotary(device, mode, partners, signs):
    y, x, cos, sin = rotate(device, (2, 3, 5, 4), (1, 3, 1, 4), mode)
    np.testing.assert_allclose(y, x * cos + x[..., partners] * signs * sin, atol=1e-6)


@pytest.mark.parametrize(
    ("shape", "table", "mode", "words"),
    [
        ((1, 1, 1, 896), (1, 1, 1, 896), 0, "below 896"),
        ((1, 1, 1, 3), (1, 1, 1, 3), 0, "must be even"),
        ((1, 1, 1000, 2), (1, 1, 1, 2), 0, "too large"),
        ((40, 1, 25, 2), (1, 1, 1, 2), 1, "too large"),
        ((2, 3, 1, 2), (2, 3, 1, 2), 1, "cos has shape"),
        ((1, 1, 1, 4), (1, 1, 1, 4), 2, "mode is not"),
    ],
)
def test_limits_of_rotary(device, shape, table, mode, words):
    with violation(device, INVALID_ARGUMENT, words):
        rotate(device, shape, table, mode)


def normalise(device, x, gamma, epsilon=0.5):
    rstd = np.zeros((*x.shape[:-1], 1), np.float32)
    return call(device, "RmsNorm", x, gamma, epsilon, 0 * x, rstd, outputs=[-2, -1])


def test_rms_norm_with_and_without_an_addend(device):
    a, b, gamma = sample((2, 3, 8)), sample((2, 3, 8), seed=1), sample((8,))
    rstd = 1 / np.sqrt(np.mean((a + b) ** 2, -1, keepdims=True) + 0.5)
    expected = [(a + b) * rstd * gamma, rstd, a + b]
    outputs = 0 * a, 0 * rstd, 0 * a
    added = call(device, "AddRmsNorm", a, b, gamma, 0.5, *outputs, outputs=[-3, -2, -1])
    for results in (added, normalise(device, a + b, gamma)):
        for result, reference in zip(results, expected, strict=False):
            np.testing.assert_allclose(result, reference, rtol=1e-6)


def test_limits_of_rms_norm(device):
    x = sample((2, 3, 8))
    with violation(device, INVALID_ARGUMENT, "gamma's shape"):
        normalise(device, x, sample((3,)))
    with violation(device, INVALID_ARGUMENT, "epsilon is negative"):
        normalise(device, x, sample((8,)), -1.0)
    with violation(device, INVALID_ARGUMENT, "format is not ND"):
        labelled = [device.tensor(each) for each in (x, x, x[..., :1])]
        device.run("RmsNorm", labelled[0], sample((8,)), 0.5, *labelled[1:])


def scatter(device, starts, rows):
    return call(device, "InplaceScatterUpdate", K, np.array(starts), rows, 2, outputs=[0])[0]


def test_scatter_update_writes_a_run_for_each_item(device):
    rows, expected = halves(2, 2, 3, 16), K.copy()
    expected[0, :, 6:], expected[1, :, 1:4] = rows
    np.testing.assert_array_equal(scatter(device, [6, 1], rows), expected)
    with violation(device, KERNEL_FAULT, "the index 7"):
        scatter(device, [7, 1], rows)
    with violation(device, INVALID_ARGUMENT, "do not fit"):
        scatter(device, [0, 0], rows[:, :1])


def multiply(device, levels, bits, group):
    """Returns the result and its reference."""
    depth, columns = levels.shape
    blocks = -(-depth // (group or depth))
    x, scales = halves(3, depth), halves(blocks, columns) / 2**bits
    offsets = sample((blocks, columns), "int8").astype(np.float16)
    flat = np.pad(levels.ravel(), (0, levels.size % 2))
    stored = (flat if bits == 8 else flat[::2] & 15 | flat[1::2] << 4).astype(np.int8)
    weight = device.view(device.tensor(stored).address, levels.shape, f"int{bits}")
    operands = x, weight, scales, offsets, None, None, None, group, np.zeros((3, columns), x.dtype)
    [y] = call(device, "WeightQuantBatchMatmulV2", *operands, outputs=[-1])
    own = np.arange(depth) // (group or depth)
    return y, x @ ((levels + offsets[own].astype(float)) * scales[own])


@pytest.mark.parametrize("group", [0, 32])
@pytest.mark.parametrize("bits", [4, 8])
def test_a_product_with_quantised_weights(device, bits, group):
    levels = np.random.default_rng(0).integers(2**bits, size=(70, 6)) - 2 ** (bits - 1)
    np.testing.assert_allclose(*multiply(device, levels, bits, group), atol=1e-2)


@pytest.mark.parametrize(
    ("shape", "group", "words"),
    [
        ((64, 2), 16, "group size"),
        ((64, 2), 64, "group size"),
        ((64, 3), 32, "must be even"),
        ((2, 65536), 0, "over 65535"),
        ((65536, 2), 0, "over 65535"),
    ],
)
def test_limits_of_quantised_weights(device, shape, group, words):
    with violation(device, INVALID_ARGUMENT, words):
        multiply(device, np.zeros(shape, int), 4, group)


@pytest.mark.parametrize(
    "attempt",
    [
        lambda device: attend(device, halves(2, 4, 1, 16), K, V),
        lambda device: attend(device, halves(2, 4, 4, 16), K, V),
        lambda device: rotate(device, (1, 1, 1, 4), (1, 1, 1, 4), 0),
        lambda device: normalise(device, sample((2, 8)), sample((8,))),
        lambda device: scatter(device, [0, 0], K),
        lambda device: multiply(device, np.zeros((64, 2), int), 8, 32),
    ],
)
def test_a_310p_has_none_of_them(device, on_310p, attempt):
    with violation(device, INVALID_ARGUMENT, "this chip is not supported"):
        attempt(device)


def test_arange(device):
    device.check("Arange", 3, 11, 4, expected=np.array([3, 7]))
    with violation(device, INVALID_ARGUMENT, "must rise"):
        device.check("Arange", 3, 3, 1, expected=np.zeros(0, np.int64))
