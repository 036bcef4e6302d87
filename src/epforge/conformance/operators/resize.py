"""Resize, its predecessor Upsample, and GridSample."""

from typing import Any

import numpy as np

from epforge.base.arrays import Array
from epforge.conformance.draw import Draw, Node, setting
from epforge.conformance.operators.registry import generates

_ENLARGING = (1, 1.5, 2, 2, 2, 2.5, 3, 4)
_SCALES = (*_ENLARGING, 0.5, 0.75)
_COORDINATES = ("half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric", "asymmetric")
_ROUNDINGS = ("round_prefer_floor", "round_prefer_ceil", "floor", "floor", "ceil")


def _image(d: Draw) -> Array:
    spatial = [d.dim(2, 7) for _ in range(d.pick(1, 2, 2, 2, 2, 3))]
    return d.values([d.dim(1, 2), d.dim(1, 3), *spatial])


def _by_scales(d: Draw, scales: tuple[float, ...]) -> Node:
    x = _image(d)
    factors = [1, 1, *(d.settings.choice(scales) for _ in x.shape[2:])]
    return Node(x, setting(factors, np.float32), mode=d.pick(None, "nearest", "linear", "linear"))


@generates("Upsample")
def upsample(d: Draw) -> Node:
    return _by_scales(d, _ENLARGING)


@generates("Resize", cases=250)
def resize(d: Draw) -> Node:
    if d.opset == 10:
        return _by_scales(d, _SCALES)
    x = _image(d)
    mode = d.pick(None, "nearest", "linear", "linear", *(["cubic"] if x.ndim == 4 else []))
    attributes: dict[str, Any] = {
        "mode": mode,
        "coordinate_transformation_mode": d.pick(None, *_COORDINATES),
        "nearest_mode": d.pick(None, *_ROUNDINGS),
    }
    if mode == "cubic":
        attributes["cubic_coeff_a"] = d.pick(None, -0.5)
        attributes["exclude_outside"] = d.pick(None, 1)
    axes = list(range(x.ndim))
    if d.opset >= 18 and d.chance(0.3):
        axes = d.model.sample(axes[2:], x.ndim - 2)
        attributes["axes"] = axes
    # Before opset 13, an unused operand is an empty tensor.
    unused = setting([], np.float32) if d.opset < 13 else None
    if d.chance():
        scales = [d.settings.choice(_SCALES) if axis > 1 else 1 for axis in axes]
        return Node(x, unused, setting(scales, np.float32), **attributes)
    sizes = [d.settings.randint(1, 12) if axis > 1 else x.shape[axis] for axis in axes]
    return Node(x, unused, unused, setting(sizes), **attributes)


@generates("GridSample", cases=60)
def grid_sample(d: Draw) -> Node:
    rank = d.since(20, 3) or 2
    modes = ["linear", "nearest", "cubic"] if d.opset >= 20 else ["bilinear", "nearest", "bicubic"]
    batch = d.dim(1, 2)
    # A long side would put the samples where float32 cannot tell one place from the next.
    x = d.values([batch, d.dim(1, 3), *(d.sizes.randint(2, 5) for _ in range(rank))])
    points = [batch, *(d.dim(1, 4) for _ in range(rank)), rank]
    return Node(
        x,
        np.asarray(d.data.uniform(-1.6, 1.6, points), d.dtype),
        mode=d.pick(None, *modes[: 2 if rank == 3 else 3]),
        padding_mode=d.pick(None, "zeros", "border", "reflection"),
        align_corners=d.pick(None, 0, 1),
    )
