"""Generating text, with each step's logits compared to those of ORT's CPU provider."""

import numpy as np
import onnxruntime
import pytest
from cuda.support import upload
from support.checks import bind, download

from epforge.models.decoder import Sizes, genai_decoder, optimum_decoder
from epforge.models.decoder_layout import find_layout
from epforge.models.generation import Generation, token_feeds
from epforge.smoke.plugin import open_on_cpu
from epforge.verify.compare import network_error

ONE_LAYER = Sizes(layers=1)
#: Lengths up to this share a bucket.
BORDER = 256
TOLERANCE = {np.dtype("float32"): 1e-4, np.dtype("float16"): 2e-2}


class Text:
    """The same random tokens, on the provider and on the CPU. A `capacity` binds the cache."""

    def __init__(self, cuda, network, capacity=None, batch=1, **options):
        self.layout = layout = find_layout(network.model)
        self.session = session = cuda.open(network.model, options=options)
        assert len(session.placement.partitions) == 1
        device = cuda if capacity else None
        self.ours = Generation(session, layout, batch=batch, capacity=capacity, device=device)
        self.cpu = Generation(open_on_cpu(network.model), layout, batch=batch)
        self._batch, self._random = batch, np.random.default_rng(0)

    def step(self, count=1):
        tokens = self._random.integers(Sizes().vocabulary, size=(self._batch, count))
        logits = self.ours.step(tokens)
        assert network_error([logits], [self.cpu.step(tokens)]) < TOLERANCE[logits.dtype]

    def steps(self, *counts):
        for count in counts:
            self.step(count)


FORMS = {
    "float32": genai_decoder,
    "float16": lambda: genai_decoder("float16", packed_qkv=False),
    # At ORT's usual accuracy_level, the reference itself rounds its inputs to bytes.
    "int4": lambda: genai_decoder(bits=4, accuracy_level=0),
    "int8-float16": lambda: genai_decoder("float16", bits=8, accuracy_level=0),
}


@pytest.mark.parametrize("capacity", [None, 32], ids=["growing", "bound"])
@pytest.mark.parametrize("form", FORMS)
def test_genais_form(cuda, form, capacity):
    Text(cuda, FORMS[form](), capacity).steps(11, 1, 1, 1, 1, 3, 1)


@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_optimums_form(cuda, dtype):
    Text(cuda, optimum_decoder(dtype), batch=2).steps(11, 1, 1, 1, 3, 1)


@pytest.mark.emulated
@pytest.mark.parametrize("bits", [None, 4])
def test_a_warm_token_is_one_replay(cuda, double, bits):
    text = Text(cuda, genai_decoder("float16", bits=bits, accuracy_level=0), 32)
    text.steps(5, 1, 1, 1)
    # ORT has waits of its own for the tensors that it moves, so all are on the GPU here.
    feeds = token_feeds(text.layout, np.array([[7]]), text.ours.length)
    inputs = {name: upload(array) for name, array in feeds.items()} | text.ours.buffers
    expected_logits = text.cpu.step([[7]])
    logits = upload(np.zeros_like(expected_logits))
    binding = bind(text.session, inputs, [logits, *text.ours.buffers.values()])

    expected = dict.fromkeys(
        ["cuLaunchKernel", "cublasLtMatmul", "cuMemAlloc", "cuMemHostAlloc"], 0
    )
    # Before the wait for the replay, the host fetches the mask, which tells it the lengths.
    expected |= {"cuGraphLaunch": 1, "cuStreamSynchronize": 2}
    run = text.session.ort.run_with_iobinding
    assert double.calls_during(lambda: run(binding), *expected) == expected
    assert network_error([download(logits)], [expected_logits]) < TOLERANCE[expected_logits.dtype]


@pytest.mark.emulated
@pytest.mark.parametrize(
    ("form", "capacity"), [(genai_decoder, 300), (genai_decoder, None), (optimum_decoder, None)]
)
def test_a_bucket_has_one_plan_or_one_capture(cuda, double, tmp_path, monkeypatch, form, capacity):
    monkeypatch.chdir(tmp_path)
    text = Text(cuda, form(sizes=ONE_LAYER), capacity, dump_graphs="1", deterministic="1")

    def cost_of(tokens):
        """The new plans and the new captures."""
        plans, captures = len(list(tmp_path.iterdir())), double.count("cuStreamBeginCapture")
        text.steps(*[1] * tokens)
        return len(list(tmp_path.iterdir())) - plans, double.count(
            "cuStreamBeginCapture"
        ) - captures

    text.step(BORDER - 7)
    assert cost_of(3) == (2, 1 if capacity else 0)
    assert cost_of(4) == (0, 0)
    # A bound cache has the same shapes in every bucket.
    assert cost_of(3) == ((0, 1) if capacity else (1, 0))
    assert cost_of(3) == (0, 0)


@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_stale_rows_are_neither_read_nor_written(cuda, dtype):
    text = Text(cuda, genai_decoder(dtype, ONE_LAYER), 160, batch=2)
    caches = list(text.ours.buffers.values())
    for cache in caches:
        stale = np.full(cache.shape(), np.nan, dtype)
        onnxruntime.copy_tensors([onnxruntime.OrtValue.ortvalue_from_numpy(stale)], [cache])
    for count in (12, 1, 1, 1, 1):
        before, start = [download(cache) for cache in caches], text.ours.length
        text.step(count)
        for old, new in zip(before, map(download, caches), strict=True):
            np.testing.assert_array_equal(new[:, :, :start], old[:, :, :start])
            assert np.isfinite(new[:, :, : start + count]).all()
            assert np.isnan(new[:, :, start + count :]).all()
