"""Single attention nodes: caches that are bound in place, long prompts, and what is fused."""

import ml_dtypes
import numpy as np
import onnx
import onnxruntime
import pytest
from cann.provider.decoding import assert_close
from cann.provider.support import (
    CAPTURE,
    HUAWEI,
    counting,
    is_a2_or_a3,
    kernels,
    with_and_without_capture,
)
from onnx import helper
from support.checks import Checked
from support.models import floats, parse

from epforge.conformance.decoder_reference import group_query_attention

pytestmark = pytest.mark.native

TOLERANCE = {"float32": 1e-5, "float16": 3e-3, "bfloat16": 2e-2}
HEADS, GROUPS = 4, 2
OrtValue = onnxruntime.OrtValue


def on_host(array):
    """NumPy's own types have no bfloat16, so ORT is told the type."""
    element = helper.np_dtype_to_tensor_dtype(array.dtype)
    return OrtValue.ortvalue_from_numpy_with_onnx_type(array.view(f"u{array.itemsize}"), element)


class Cache:
    """A GroupQueryAttention whose past is its present. Rows without a token are NaN."""

    def __init__(self, cann, dtype, lengths, capacity, options, width=16, **attributes):
        self._dtype = np.dtype(getattr(ml_dtypes, dtype, dtype))
        self._attributes = {"num_heads": HEADS, "kv_num_heads": GROUPS, **attributes}
        self._random = np.random.default_rng(capacity)
        self._lengths, self._width = np.array(lengths), width
        self._element = helper.np_dtype_to_tensor_dtype(self._dtype)
        self._session = cann.open(self._model(), options=options)
        self._expected = [self._draw(len(lengths), GROUPS, capacity, width) for _ in "kv"]
        self._buffers = []
        for cache in self._expected:
            for item, length in enumerate(lengths):
                cache[item, :, length:] = np.nan
            create = OrtValue.ortvalue_from_shape_and_type
            self._buffers.append(create(list(cache.shape), self._element, "npu", 0, HUAWEI))
            onnxruntime.copy_tensors([on_host(cache)], self._buffers[-1:])

    def _draw(self, *shape):
        return self._random.normal(size=shape).astype(self._dtype)

    def _model(self):
        def described(names, element):
            return [helper.make_tensor_value_info(name, element, None) for name in names]

        reals, lengths, outputs = ["q", "k", "v", "pk", "pv"], ["last", "total"], ["y", "nk", "nv"]
        node = helper.make_node(
            "GroupQueryAttention",
            reals + lengths,
            outputs,
            domain="com.microsoft",
            **self._attributes,
        )
        inputs = described(reals, self._element) + described(lengths, onnx.TensorProto.INT32)
        graph = helper.make_graph([node], "cached", inputs, described(outputs, self._element))
        opsets = [helper.make_opsetid("", 21), helper.make_opsetid("com.microsoft", 1)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=10)

    def step(self, count=1, ends=None):
        """With `ends` it is a first prompt, which is padded to `count`."""
        starts = self._lengths if ends is None else 0 * self._lengths
        self._lengths = starts + count if ends is None else np.array(ends)
        new = [self._draw(len(starts), count, n * self._width) for n in (HEADS, GROUPS, GROUPS)]
        last, total = np.int32(self._lengths - 1), np.array(starts.max() + count, np.int32)
        wide = [x.astype(float) for x in (*new, *self._expected)]
        with np.errstate(invalid="ignore"):
            expected, *_ = group_query_attention(self._attributes, *wide, last, total)

        result = np.empty_like(new[0])
        binding = self._session.ort.io_binding()
        for name, array in zip("qkv", new, strict=True):
            binding.bind_ortvalue_input(name, on_host(array))
        binding.bind_cpu_input("last", last)
        binding.bind_cpu_input("total", total)
        binding.bind_ortvalue_output("y", on_host(result))
        for name, buffer in zip("kv", self._buffers, strict=True):
            binding.bind_ortvalue_input(f"p{name}", buffer)
            binding.bind_ortvalue_output(f"n{name}", buffer)
        self._session.ort.run_with_iobinding(binding)
        assert_close(result, expected, TOLERANCE[self._dtype.name])

        for cache, rows, buffer in zip(self._expected, new[1:], self._buffers, strict=True):
            rows = rows.reshape(len(starts), count, GROUPS, -1).swapaxes(1, 2)
            for item, start in enumerate(starts):
                cache[item, :, start : start + count] = rows[item]
            actual = np.empty_like(cache)
            onnxruntime.copy_tensors([buffer], [on_host(actual)])
            assert actual.tobytes() == cache.tobytes()


FORMS = {
    "plain": {},
    "window": {"local_window_size": 5},
    "wide window": {"local_window_size": 300},
    "capped": {"softcap": 1.5},
    "narrow": {"width": 8},
}


def check_steps(cann, dtype, options, form):
    for lengths in ([506], [2, 506, 250], [260, 506]):
        cache = Cache(cann, dtype, lengths, 800, options, **form)
        for count in [1] * 10 + [3] * 5:
            cache.step(count)
    for capacity in (12, 40):
        cache = Cache(cann, dtype, [0, 0], capacity, options, **form)
        for ends in ([12, 12], [12, 3], [1, 12], [7, 12], [12, 9]):
            cache.step(12, ends)


@with_and_without_capture
@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("dtype", TOLERANCE)
def test_stale_rows_reach_no_result_and_only_new_rows_change(cann, dtype, form, options):
    if dtype == "bfloat16" and not is_a2_or_a3(cann):
        pytest.skip(f"{cann.chip} has no bfloat16")
    check_steps(cann, dtype, options, FORMS[form])


@pytest.mark.emulated
def test_stale_rows_on_a_310p(host):
    cann = host.load(soc="Ascend310P3")
    for dtype, options in [("float32", CAPTURE), ("float16", CAPTURE), ("float16", {})]:
        for form in ("plain", "window"):
            check_steps(cann, dtype, options, FORMS[form])


@pytest.mark.emulated
@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_unequal_lengths_are_fused_and_captured(a2, emulator, dtype):
    cache = Cache(a2, dtype, [0, 0], 40, CAPTURE)
    with counting(emulator) as counts:
        cache.step(9, [9, 4])
        for _ in range(8):
            cache.step()
    assert {"PromptFlashAttentionV3", "IncreFlashAttentionV4"} <= set(kernels(counts))
    assert "Matmul" not in kernels(counts)
    assert counts["calls.aclmdlRIExecuteAsync"] >= 4


@pytest.mark.emulated
@pytest.mark.parametrize(("dtype", "share"), [("float16", 1 / 25), ("float32", 1 / 2)])
def test_a_long_prompt_never_holds_all_its_scores(a2, emulator, dtype, share):
    heads, length = 16, 2048
    name = {"float16": "float16", "float32": "float"}[dtype]
    model = parse(f"""({name}[1, {length}, {18 * 16}] x, int32[1] last, int32 total) => (y, k, v) {{
        y, k, v = com.microsoft.GroupQueryAttention<num_heads = {heads}, kv_num_heads = 1>(
            x, "", "", "", "", last, total)
    }}""")
    model.opset_import.append(helper.make_opsetid("com.microsoft", 1))
    feeds = {"last": np.int32([length - 1]), "total": np.array(length, np.int32)}
    with counting(emulator) as counts:
        checked = Checked(a2, model)
        checked.run(x=floats(1, length, 18 * 16).astype(dtype), **feeds)
    assert counts["live.device_bytes"] < share * 4 * heads * length**2


def spelled_out(dtype):
    name = {"float16": "float16", "float32": "float"}[dtype]
    inputs = ", ".join(
        f"{name}[1, h, {axis}, 16] {x}" for x, axis in zip("qkv", "mnn", strict=True)
    )
    return parse(f"""({inputs}) => (y) <float given = {{0.25}}> {{
        scale = Cast<to = {helper.np_dtype_to_tensor_dtype(np.dtype(dtype))}>(given)
        turned = Transpose<perm = [0, 1, 3, 2]>(k)
        scores = MatMul(q, turned)
        scaled = Mul(scores, scale)
        weights = Softmax<axis = -1>(scaled)
        y = MatMul(weights, v)
    }}""")


def heads_of(dtype, heads, queries, keys):
    lengths = zip("qkv", (queries, keys, keys), strict=True)
    return {x: floats(1, heads, n, 16, seed=ord(x)).astype(dtype) for x, n in lengths}


@pytest.mark.emulated
@pytest.mark.parametrize(
    ("dtype", "queries", "expected"),
    [
        ("float16", 1, {"IncreFlashAttentionV4": 1}),
        ("float16", 7, {"PromptFlashAttentionV3": 1}),
        ("float32", 7, {"Muls": 1, "Matmul": 2, "Softmax": 1}),
    ],
)
def test_attention_that_is_spelled_out_copies_no_keys(a2, emulator, dtype, queries, expected):
    checked = Checked(a2, spelled_out(dtype))
    with counting(emulator) as counts:
        checked.run(**heads_of(dtype, 3, queries, 20))
    assert kernels(counts) == expected


@pytest.mark.emulated
def test_long_attention_that_is_spelled_out_runs_in_parts(a2, emulator):
    heads, length = 16, 2048
    checked = Checked(a2, spelled_out("float32"))
    with counting(emulator) as counts:
        checked.run(**heads_of("float32", heads, length, length))
    assert counts["live.device_bytes"] < 4 * heads * length**2 / 2
