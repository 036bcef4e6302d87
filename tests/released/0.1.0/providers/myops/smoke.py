"""What `epforge build` proves the library by."""

from collections.abc import Iterator

import numpy as np

from epforge.custom_ops import Case


def cases() -> Iterator[Case]:
    x = np.random.default_rng(0).normal(size=(2, 3)).astype(np.float32)
    yield Case(name="Cube", domain="myops", operator="Cube", inputs=[x], outputs=[x**3])
