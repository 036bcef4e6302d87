"""Convolution and pooling, written out from ONNX's specification and docs/semantics.md.

Neither stock reference serves. ORT's CPU provider rejects some forms of SAME padding, and loses NaN
in a maximum. `onnx.reference` misplaces asymmetric pads in pools, and the bias of a grouped
ConvTranspose.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from epforge.base.arrays import Array

Attributes = Mapping[str, Any]
_Index = tuple[Any, ...]


@dataclass(frozen=True)
class _Geometry:
    """Each field has an entry for each spatial axis."""

    kernel: Array
    strides: Array
    dilations: Array
    before: Array
    after: Array

    @property
    def spans(self) -> Array:
        return np.asarray((self.kernel - 1) * self.dilations + 1)

    def taps(self, windows: Array) -> Iterator[tuple[_Index, _Index]]:
        """Index each position in the kernel, and the elements that it meets in the windows."""
        for tap in np.ndindex(*self.kernel):
            starts = np.array(tap) * self.dilations
            stops = starts + np.maximum((windows - 1) * self.strides + 1, 0)
            yield (..., *tap), (..., *map(slice, starts, stops, self.strides))


def _geometry(attributes: Attributes, kernel: Sequence[int]) -> _Geometry:
    rank = len(kernel)
    pads = np.array(attributes.get("pads", [0] * 2 * rank))
    strides, dilations = (np.array(attributes.get(n, [1] * rank)) for n in ("strides", "dilations"))
    return _Geometry(np.array(kernel), strides, dilations, pads[:rank], pads[rank:])


def _halve(numbers: Array) -> Array:
    """Round towards zero."""
    return np.asarray(np.sign(numbers) * (np.abs(numbers) // 2))


def _share_padding(
    geometry: _Geometry, total: Array, attributes: Attributes, shared: Array | None = None
) -> _Geometry:
    """The beginning gets half of `shared`, which is `total` unless given."""
    extra = attributes.get("auto_pad") != b"SAME_UPPER"
    before = _halve((total if shared is None else shared) + extra)
    return replace(geometry, before=before, after=total - before)


def _is_same(attributes: Attributes) -> bool:
    return attributes.get("auto_pad") in (b"SAME_UPPER", b"SAME_LOWER")


def _slide_filter(x: Array, w: Array, attributes: Attributes) -> tuple[_Geometry, Array]:
    """The geometry with explicit pads, and the number of windows on each axis."""
    g, sizes = _geometry(attributes, w.shape[2:]), np.array(x.shape[2:])
    if _is_same(attributes):
        total = (-(-sizes // g.strides) - 1) * g.strides + g.spans - sizes
        if (g.dilations > 1).any():
            total = np.maximum(total, 0)
        g = _share_padding(g, total, attributes, shared=total + (total < 0))
    return g, (sizes + g.before + g.after - g.spans) // g.strides + 1


def _slide_pool(x: Array, attributes: Attributes) -> tuple[_Geometry, Array]:
    g, sizes = _geometry(attributes, attributes["kernel_shape"]), np.array(x.shape[2:])
    if _is_same(attributes):
        total = (-(-sizes // g.strides) - 1) * g.strides + g.spans - sizes
        g = _share_padding(g, total, attributes)
    steps = (sizes + g.before + g.after - g.spans) / g.strides
    if not attributes.get("ceil_mode"):
        return g, np.trunc(steps).astype(int) + 1
    windows = np.ceil(steps).astype(int) + 1
    starts_in_padding = (windows > 0) & ((windows - 1) * g.strides >= sizes + g.before)
    return g, windows - starts_in_padding


def _extend(x: Array, before: Array, after: Array, value: float) -> Array:
    """A negative pad crops."""
    widths = zip(np.maximum(before, 0), np.maximum(after, 0), strict=True)
    x = np.pad(x, [(0, 0), (0, 0), *widths], constant_values=value)
    return x[:, :, *map(slice, np.maximum(-before, 0), x.shape[2:] + np.minimum(after, 0))]


def _pad(x: Array, g: _Geometry, fill: float, overhang_fill: float) -> Array:
    """A pool's last window can overhang even the padding."""
    padded = _extend(x.astype(np.float64), g.before, g.after, fill)
    return _extend(padded, 0 * g.strides, 2 * g.strides, overhang_fill)


def _max_pool(attributes: Attributes, x: Array) -> Array:
    g, windows = _slide_pool(x, attributes)
    lowest = -np.inf if x.dtype.kind == "f" else np.iinfo(x.dtype).min
    padded = _pad(x, g, lowest, lowest)
    return np.asarray(np.max([padded[where] for _, where in g.taps(windows)], axis=0))


def _average_pool(attributes: Attributes, x: Array) -> Array:
    g, windows = _slide_pool(x, attributes)
    counted = _pad(np.ones_like(x), g, attributes.get("count_include_pad", 0), 0)
    total, count = (
        sum(a[where] for _, where in g.taps(windows)) for a in (_pad(x, g, 0, 0), counted)
    )
    return np.asarray(total / np.maximum(count, 1))


def _mix_channels(x: Array, weights: Array) -> Array:
    """Apply `weights[group, output, input]` to the channels of `x`."""
    groups, outputs, inputs = weights.shape
    grouped = x.reshape(len(x), groups, inputs, *x.shape[2:])
    mixed: Array = np.einsum("ngi...,goi->ngo...", grouped, weights, dtype=np.float64)
    return mixed.reshape(len(x), groups * outputs, *x.shape[2:])


def _add_bias(y: Array, bias: Array | None) -> Array:
    return y if bias is None else y + bias.reshape(-1, *[1] * (y.ndim - 2))


def _conv(attributes: Attributes, x: Array, w: Array, bias: Array | None = None) -> Array:
    g, windows = _slide_filter(x, w, attributes)
    padded = _pad(x, g, 0, 0)
    groups = attributes.get("group", 1)
    grouped = w.reshape(groups, len(w) // groups, *w.shape[1:])
    terms = [_mix_channels(padded[where], grouped[tap]) for tap, where in g.taps(windows)]
    return _add_bias(np.sum(terms, axis=0), bias)


def _conv_transpose(attributes: Attributes, x: Array, w: Array, bias: Array | None = None) -> Array:
    g, sizes = _geometry(attributes, w.shape[2:]), np.array(x.shape[2:])
    full = (sizes - 1) * g.strides + g.spans + attributes.get("output_padding", 0)
    if "output_shape" in attributes or _is_same(attributes):
        wanted = attributes.get("output_shape", sizes * g.strides)
        if "output_shape" in attributes:
            full = np.maximum(full, wanted)
        g = _share_padding(g, np.maximum(full - wanted, 0), attributes)

    groups = attributes.get("group", 1)
    grouped = w.reshape(groups, -1, *w.shape[1:]).swapaxes(1, 2)
    y = np.zeros((len(x), groups * w.shape[1], *full))
    for tap, where in g.taps(sizes):
        y[where] += _mix_channels(x, grouped[tap])
    return _add_bias(y[:, :, *map(slice, g.before, full - g.after)], bias)


#: Each takes a node's attributes and operands, and computes its first output in float64.
WINDOW_OPERATORS: dict[str, Callable[..., Array]] = {
    "AveragePool": _average_pool,
    "Conv": _conv,
    "ConvTranspose": _conv_transpose,
    "MaxPool": _max_pool,
}
