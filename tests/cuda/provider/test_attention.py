"""Attention at the sizes where its kernels cut their work into parts."""

import numpy as np
import pytest
from support.checks import Checked, bind, download
from support.models import floats, parse

from epforge.smoke.plugin import open_on_cpu, zeros

ORT = ["com.microsoft"]
WIDTH = 8
INPUTS = "float[b, n, w] q, float[b, n, 8] k, float[b, 1, c, 8] pk, float[b, 1, c, 8] pv"


def attention(heads, attributes="", pasts="pk, pv", lengths="last"):
    return f"""com.microsoft.GroupQueryAttention<num_heads={heads}, kv_num_heads=1 {attributes}>
        (q, k, k, {pasts}, {lengths}, total)"""


def cached_attention(heads, attributes=""):
    return parse(
        f"""({INPUTS}, int32[b] last, int32 total) => (y, keys, values) {{
        y, keys, values = {attention(heads, attributes)} }}""",
        domains=ORT,
    )


def feeds_for(heads, new, capacity, lengths):
    batch = len(lengths)
    return {
        "q": floats(batch, new, heads * WIDTH),
        "k": floats(batch, new, WIDTH, seed=1),
        "pk": floats(batch, 1, capacity, WIDTH, seed=2),
        "pv": floats(batch, 1, capacity, WIDTH, seed=3),
        "last": np.array(lengths, np.int32) - 1,
        "total": np.array(max(lengths), np.int32),
    }


@pytest.mark.parametrize(
    ("heads", "new", "lengths", "attributes"),
    [
        (3, 1, [128, 1, 129, 600], ""),
        (19, 1, [300], ""),
        (5, 8, [260], ", softcap=2.0"),
        (2, 7, [500], ", local_window_size=125"),
        (3, 70, [200], ""),
        (2, 33, [33, 20], ", softcap=2.0"),
        (2, 130, [300], ", local_window_size=45"),
    ],
)
def test_a_cache_in_several_parts(cuda, heads, new, lengths, attributes):
    Checked(cuda, cached_attention(heads, attributes)).run(**feeds_for(heads, new, 600, lengths))


@pytest.mark.parametrize(
    ("shape", "keys"), [([2, 5, 300], "Identity"), ([2, 300, 5], "Transpose<perm=[0,2,1]>")]
)
def test_a_mask_that_hides_whole_parts(cuda, shape, keys):
    model = parse(f"""(float[2, 3, 5] q, float{shape} k, float[2, 300, 130] v,
        float[3, 300] bias) => (y) {{ t = {keys}(k) s = MatMul(q, t)
        m = Add(s, bias) w = Softmax(m) y = MatMul(w, v) }}""")
    bias = floats(3, 300)
    bias[0, :256] = bias[1, 100:] = bias[2] = -np.inf
    k = floats(*shape)
    [y] = Checked(cuda, model).run(q=floats(2, 3, 5), k=k, v=floats(2, 300, 130), bias=bias)
    assert np.isfinite(y).all(axis=(0, 2)).tolist() == [True, True, False]


@pytest.mark.parametrize("dtype", ["float", "float16"])
@pytest.mark.parametrize("keys", ["Identity", "Transpose<perm=[0,2,1]>"])
@pytest.mark.parametrize(("depth", "width"), [(5, 7), (64, 64), (72, 128), (128, 40), (127, 65)])
def test_tiles_of_queries_and_keys(cuda, depth, width, keys, dtype):
    model = parse(f"""({dtype}[2, 37, {depth}] q, {dtype}[2, a, b] k, {dtype}[2, 131, {width}] v,
        {dtype}[37, 131] bias) => (y) {{ t = {keys}(k) s = MatMul(q, t)
        m = Add(s, bias) w = Softmax(m) y = MatMul(w, v) }}""")
    bias = floats(37, 131)
    bias[0, :128] = bias[1, 10:] = bias[36] = -np.inf
    k = floats(2, depth, 131) if keys == "Identity" else floats(2, 131, depth)
    feeds = {
        "q": floats(2, 37, depth, seed=1) / 8,
        "k": k,
        "v": floats(2, 131, width),
        "bias": bias,
    }
    feeds = {name: x.astype("f" if dtype == "float" else "f2") for name, x in feeds.items()}
    [y] = Checked(cuda, model).run(**feeds)
    assert np.isfinite(y).all(axis=(0, 2)).tolist() == [True] * 36 + [False]


@pytest.mark.emulated
def test_a_capture_serves_one_bucket_of_each_cache(cuda, double):
    """The longer cache stays in its bucket, while the shorter one leaves its own."""
    model = parse(
        f"""({INPUTS}, float[b, 1, c, 8] pk2, float[b, 1, c, 8] pv2, int32[b] last,
        int32[b] last2, int32 total) => (k1, v1, k2, v2, y) {{ y1, k1, v1 = {attention(1)}
        y2, k2, v2 = {attention(1, "", "pk2, pv2", "last2")} y = Add(y1, y2) }}""",
        domains=ORT,
    )
    session, cpu = cuda.open(model), open_on_cpu(model)
    names = ["pk", "pv", "pk2", "pv2"]
    caches = {name: zeros([1, 1, 512, WIDTH], np.dtype("float32"), cuda) for name in names}
    replays = double.count("cuGraphLaunch")
    for length in range(253, 260):
        feeds = feeds_for(1, 1, 512, [length + 100]) | {"last2": np.array([length - 1], np.int32)}
        feeds |= {name: download(cache) for name, cache in caches.items()}
        binding = bind(session, caches, caches.values())
        for name in feeds.keys() - caches.keys():
            binding.bind_cpu_input(name, feeds[name])
        binding.bind_output("y")
        session.ort.run_with_iobinding(binding)
        y = binding.get_outputs()[-1].numpy()
        np.testing.assert_allclose(y, cpu.run(feeds)[-1], atol=1e-5)
    assert double.count("cuGraphLaunch") - replays == 2


SPELLED_OUT = """(float[4, 8192, 8] q, float[4, 8, 8192] k, float[4, 8192, 8] v) => (y) {
    s = MatMul(q, k) w = Softmax(s) y = MatMul(w, v) }"""


@pytest.mark.emulated
@pytest.mark.parametrize("is_cached", [True, False])
def test_a_long_prompt_never_holds_all_its_scores(cuda, double, is_cached):
    heads, length = 4, 8192
    if is_cached:
        model, feeds = cached_attention(heads), feeds_for(heads, length, length, [length])
    else:
        model, x = parse(SPELLED_OUT), floats(heads, length, WIDTH)
        feeds = {"q": x, "k": x.reshape(heads, WIDTH, length), "v": x}
    session = cuda.open(model)
    # Only the memory counts here, so the double computes next to nothing.
    with double.set(TAIL=1):
        calls = double.calls_during(lambda: session.run(feeds), "device bytes", "sparse bytes")
    assert sum(calls.values()) < heads * length * length * 4 / 8
