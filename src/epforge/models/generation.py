"""Generates tokens greedily from a decoder with a cache, on any session.

layout = find_layout(network.model)
tokens = Generation(session, layout).greedy([[5, 17, 3]], 64)
tokens = Generation(session, layout, capacity=128, device=plugin).greedy([[5, 17, 3]], 64)
"""

from collections.abc import Mapping
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike

from epforge.base.arrays import Array, Feeds
from epforge.base.errors import UsageError
from epforge.models.decoder_layout import LOGITS, MASK, POSITIONS, TOKENS, Layout
from epforge.smoke.plugin import Plugin, Session, zeros


class _Caches(Protocol):
    def run(self, feeds: Feeds, cached: int) -> Array:
        """Give the logits for tokens that follow the first `cached` ones."""


class _GrowingCaches:
    """Each run's presents are the next one's pasts, on the host."""

    def __init__(self, session: Session, layout: Layout, batch: int) -> None:
        self._session = session
        self._outputs = [LOGITS, *(cache.present for cache in layout.caches)]
        self._pasts = {c.past: np.zeros(c.shape(batch, 0), c.dtype) for c in layout.caches}
        self._length = 0
        #: Kept, so that rewinding to the same length again copies nothing.
        self._rewound = 0, self._pasts

    def run(self, feeds: Feeds, cached: int) -> Array:
        pasts = self._pasts
        if cached < self._length:
            if cached != self._rewound[0]:
                self._rewound = cached, {name: x[:, :, :cached].copy() for name, x in pasts.items()}
            pasts = self._rewound[1]
        logits, *presents = self._session.ort.run(self._outputs, {**feeds, **pasts})
        self._pasts = dict(zip(pasts, presents, strict=True))
        self._length = cached + feeds[TOKENS].shape[1]
        return np.asarray(logits)


class _SharedCaches:
    """Past and present are one buffer, as onnxruntime-genai has them."""

    def __init__(self, session: Session, layout: Layout, buffers: Mapping[str, Any]) -> None:
        self._session, self._buffers = session, buffers
        self._binding = session.ort.io_binding()
        self._binding.bind_output(LOGITS)
        for cache in layout.caches:
            self._binding.bind_ortvalue_output(cache.present, buffers[cache.past])

    def run(self, feeds: Feeds, cached: int) -> Array:
        for name, array in feeds.items():
            self._binding.bind_cpu_input(name, array)
        # Binding copies an input that its reader needs in other memory, and that copy goes stale.
        for name, buffer in self._buffers.items():
            self._binding.bind_ortvalue_input(name, buffer)
        # ORT would otherwise write into the last run's logits, which may have another shape.
        self._binding.bind_output(LOGITS)
        self._session.ort.run_with_iobinding(self._binding)
        return np.asarray(self._binding.get_outputs()[0].numpy())


class Generation:
    """The cache of one batch of texts, which all have the same length.

    Without a `capacity`, the cache grows with each step. With one, past and present are one buffer
    for so many tokens. It lies in the memory of the provider `device`, or else on the host.
    """

    def __init__(
        self,
        session: Session,
        layout: Layout,
        *,
        batch: int = 1,
        capacity: int | None = None,
        device: Plugin | None = None,
    ) -> None:
        #: The tokens in the cache.
        self.length = 0
        #: The `OrtValue`s of a shared cache, by the names of the pasts.
        self.buffers: dict[str, Any] = {}
        self._layout, self._batch, self._capacity = layout, batch, capacity
        self._caches: _Caches
        if capacity is None:
            if device:
                raise UsageError("A cache that grows lies on the host.", "Give a capacity.")
            self._caches = _GrowingCaches(session, layout, batch)
            return
        if not layout.can_share:
            raise UsageError(
                "Only GroupQueryAttention with an attention mask can share past and present.",
                "Leave out the capacity.",
            )
        self.buffers = {
            c.past: zeros(c.shape(batch, capacity), c.dtype, device) for c in layout.caches
        }
        self._caches = _SharedCaches(session, layout, self.buffers)

    def step(self, tokens: ArrayLike) -> Array:
        """Append `tokens` of [batch, new], and give their logits of [batch, new, vocabulary]."""
        tokens = np.asarray(tokens)
        if tokens.ndim != 2 or len(tokens) != self._batch or not tokens.size:
            raise UsageError(
                f"The tokens have the shape {list(tokens.shape)}.",
                f"Give {self._batch} rows of one or more.",
            )
        total = self.length + tokens.shape[1]
        if self._capacity is not None and total > self._capacity:
            raise UsageError(
                f"{total} tokens do not fit a cache for {self._capacity}.", "Give more capacity."
            )
        logits = self._caches.run(token_feeds(self._layout, tokens, self.length), self.length)
        self.length = total
        return logits

    def rewind(self, length: int) -> None:
        """Forget all but the first `length` tokens."""
        self.length = min(length, self.length)

    def greedy(self, prompt: ArrayLike, count: int) -> Array:
        """The `count` likeliest tokens behind `prompt`. The last is not yet in the cache."""
        chosen = np.empty((self._batch, count), np.int64)
        for index in range(count):
            logits = self.step(chosen[:, index - 1 : index] if index else prompt)
            chosen[:, index] = logits[:, -1].argmax(-1)
        return chosen


def token_feeds(layout: Layout, tokens: Array, cached: int) -> Feeds:
    """All of a step's inputs but the cache."""
    batch, new = tokens.shape
    values = {
        TOKENS: tokens,
        MASK: np.ones((batch, cached + new), np.int64),
        POSITIONS: np.tile(np.arange(cached, cached + new), (batch, 1)),
    }
    return {n: np.ascontiguousarray(values[n], dtype) for n, dtype in layout.token_inputs.items()}
