"""How fast this host reads its memory, which limits how fast it can decode."""

import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from epforge.base.arrays import Array

#: Well beyond the caches of most processors.
_BYTES = 2**29
_ROW = 4096
_PASSES = 5


def read_bandwidth(threads: int) -> float:
    """The best of several passes, in bytes a second. NumPy's own pool must have one thread."""
    rows = _BYTES // (4 * _ROW * threads)
    parts = [np.ones((rows, _ROW), np.float32) for _ in range(threads)]
    vector = np.ones(_ROW, np.float32)
    # Some processors prefetch one stream best, and others the several of a matrix's rows.
    readers: list[Callable[[Array], object]] = [np.max, lambda part: np.dot(part, vector)]
    best = np.inf
    with ThreadPoolExecutor(threads) as pool:
        for read in readers * _PASSES:
            started = time.perf_counter()
            list(pool.map(read, parts))
            best = min(best, time.perf_counter() - started)
    return sum(part.nbytes for part in parts) / best
