"""What one side of a comparison runs: a model on its inputs, or a decoder's steps."""

from typing import Protocol

import numpy as np

from epforge.base.arrays import Array, Feeds
from epforge.bench.results import Steps, Task
from epforge.models.decoder_layout import TOKENS
from epforge.models.generation import Generation
from epforge.smoke.plugin import Plugin, Session

#: A prompt's logits are large, so only about so many of its tokens are judged.
_JUDGED_TOKENS = 32
#: For the same reason, the cache is filled with so many tokens at a time.
_CHUNK = 128


class Runner(Protocol):
    def result(self, feeds: Feeds) -> list[Array]:
        """The outputs to judge."""

    def repeat(self) -> object:
        """Do the work of the last `result` again. This is what is timed."""


def make_runner(
    task: Task, session: Session, plugin: Plugin | None = None, *, share: bool = True
) -> Runner:
    """A decoder shares its cache between past and present if it can, unless `share` is off."""
    if task.steps is None:
        return _ModelRunner(session)
    return _DecoderRunner(session, task.steps, plugin, share and task.steps.layout.can_share)


class _ModelRunner:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._feeds: dict[str, Array] = {}

    def result(self, feeds: Feeds) -> list[Array]:
        self._feeds = dict(feeds)
        return self._session.run(feeds)

    def repeat(self) -> object:
        return self._session.ort.run(None, self._feeds)


class _DecoderRunner:
    """The tokens are given, not chosen, so that every side computes the same text."""

    def __init__(self, session: Session, steps: Steps, plugin: Plugin | None, share: bool) -> None:
        self._steps = steps
        self._parts: list[Array] = []
        if share:
            capacity = steps.cached + steps.new
            self._generation = Generation(session, steps.layout, capacity=capacity, device=plugin)
        else:
            self._generation = Generation(session, steps.layout)

    def result(self, feeds: Feeds) -> list[Array]:
        cached, new = np.split(feeds[TOKENS], [self._steps.cached], 1)
        self._generation.rewind(0)
        for start in range(0, cached.size, _CHUNK):
            self._generation.step(cached[:, start : start + _CHUNK])
        self._parts = [new] if self._steps.phase == "prompt" else np.split(new, new.size, 1)
        stride = max(new.size // _JUDGED_TOKENS, 1)
        logits = [np.array(self._generation.step(part)[:, ::-stride]) for part in self._parts]
        return [np.concatenate(logits, 1)]

    def repeat(self) -> None:
        self._generation.rewind(self._steps.cached)
        for part in self._parts:
            self._generation.step(part)
