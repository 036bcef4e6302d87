"""Steps of a decoder on the provider, each compared with ORT's CPU provider."""

import numpy as np
import onnxruntime
from support.checks import download

from epforge.models.decoder_layout import find_layout
from epforge.models.generation import Generation
from epforge.smoke.plugin import open_on_cpu

#: Of the logits, over the largest.
TOLERANCE = {"float32": 2e-5, "float16": 1e-2}


def assert_close(actual, expected, tolerance):
    assert actual.shape == expected.shape
    expected = expected.astype(float)
    assert np.abs(actual.astype(float) - expected).max() <= tolerance * np.abs(expected).max()


def overwrite(value, array):
    onnxruntime.copy_tensors([onnxruntime.OrtValue.ortvalue_from_numpy(array)], [value])


class Text:
    """With a `capacity`, past and present are one buffer on the device, which starts as NaN."""

    def __init__(
        self, cann, network, *, batch=1, capacity=None, options=None, session=None, tolerance=None
    ):
        layout = find_layout(network.model)
        self.session = session or cann.open(network.model, options=options or {})
        device = cann if capacity else None
        self.ours = Generation(self.session, layout, batch=batch, capacity=capacity, device=device)
        self._cpu = Generation(open_on_cpu(network.model), layout, batch=batch, capacity=capacity)
        self._batch, self._tolerance = batch, tolerance
        self._random = np.random.default_rng(capacity or 0)
        for value in self.ours.buffers.values():
            overwrite(value, np.full_like(download(value), np.nan))

    def step(self, count=1):
        tokens = self._random.integers(100, size=(self._batch, count))
        logits = self.ours.step(tokens)
        tolerance = self._tolerance or TOLERANCE[logits.dtype.name]
        assert_close(logits, self._cpu.step(tokens), tolerance)

    def steps(self, count):
        for _ in range(count):
            self.step()

    def rewind(self, length):
        self.ours.rewind(length)
        self._cpu.rewind(length)

    def skip(self, length):
        """Starts behind `length` tokens whose keys and values are zeros."""
        for value in self.ours.buffers.values():
            cache = download(value)
            cache[:, :, :length] = 0
            overwrite(value, cache)
        self.ours.length = self._cpu.length = length
