"""Ways to make an operand's ordinary values hard. Each changes an array in place."""

import math
from collections.abc import Callable

import numpy as np

from epforge.base.arrays import Array

Random = np.random.Generator


def _scatter(x: Array, random: Random, values: Callable[[int], Array | float]) -> None:
    """Only a few, so that most outputs have none among their operands and must not notice."""
    places = random.choice(x.size, random.integers(1, min(3, 1 + x.size // 12) + 1), replace=False)
    x.flat[places] = values(len(places))


def _scatter_between(x: Array, random: Random, low: float, high: float) -> None:
    def values(count: int) -> Array:
        sizes = np.exp(random.uniform(math.log(low), math.log(high), count))
        return np.asarray(sizes * random.choice([-1, 1], count))

    _scatter(x, random, values)


def _scale(x: Array, factor: float) -> None:
    limit = float(np.finfo(x.dtype).max)
    scaled = x.astype(float) * factor
    x[...] = np.where(np.isfinite(scaled), np.clip(scaled, -limit, limit), scaled)


def _outliers(x: Array, random: Random) -> None:
    _scatter_between(x, random, 1e3, 1e4 if x.dtype == np.float16 else 1e12)


def _extremes(x: Array, random: Random) -> None:
    if x.dtype.kind != "f":
        limits = np.iinfo(x.dtype)
        x[...] = random.choice([limits.min, limits.max], x.shape)
        return
    limit = float(np.finfo(x.dtype).max)
    _scatter_between(x, random, 0.3 * limit, 0.99 * limit)


def _tiny(x: Array, random: Random) -> None:
    # None is subnormal in float32, as hardware may read those as zero.
    _scatter_between(x, random, *((1e-7, 1e-4) if x.dtype == np.float16 else (1e-36, 1e-8)))


def _large(x: Array, random: Random) -> None:
    _scale(x, random.choice([300, 3000] if x.dtype == np.float16 else [7e4, 7e4, 1e10, 1e17]))


def _small(x: Array, random: Random) -> None:
    _scale(x, random.choice([1e-3, 1e-4] if x.dtype == np.float16 else [1e-3, 1e-6, 1e-12, 1e-24]))


def _zeros(x: Array, random: Random) -> None:
    """A block of whole rows or whole windows: most of one or two axes, and all of the others."""
    axes = [axis for axis, size in enumerate(x.shape) if size > 1]
    block = [slice(None)] * x.ndim
    for axis in axes[-2:] if x.ndim > 3 and random.random() < 0.7 else random.permutation(axes)[:1]:
        length = min(math.ceil(x.shape[axis] * 2 / 3), x.shape[axis] - 1)
        start = random.integers(x.shape[axis] - length + 1)
        block[axis] = slice(start, start + length)
    x[tuple(block)] = 0


HAZARDS: dict[str, Callable[[Array, Random], None]] = {
    "outliers": _outliers,
    "extremes": _extremes,
    "tiny": _tiny,
    "large": _large,
    "small": _small,
    "zeros": _zeros,
    "nan": lambda x, random: _scatter(x, random, lambda _: np.nan),
    "inf": lambda x, random: _scatter(x, random, lambda _: np.inf),
    "minus-inf": lambda x, random: _scatter(x, random, lambda _: -np.inf),
}

#: What each is hardest beside, in another operand: 70000 * 0.001, 0 * inf or inf - inf.
PARTNERS = {
    "outliers": "zeros",
    "extremes": "small",
    "tiny": "outliers",
    "large": "small",
    "small": "large",
    "zeros": "outliers",
    "nan": "zeros",
    "inf": "zeros",
    "minus-inf": "inf",
}


def hazards_for(x: Array) -> list[str]:
    return {"f": list(HAZARDS), "b": ["zeros"]}.get(x.dtype.kind, ["extremes", "zeros"])


def with_hazard(x: Array, hazard: str, random: Random) -> Array:
    changed = np.array(x)
    if hazard in hazards_for(x):
        HAZARDS[hazard](changed, random)
    return changed
