"""Convolution and pooling, in one to three dimensions."""

import math
from dataclasses import dataclass, replace
from typing import Any

from epforge.conformance.draw import Draw, Node
from epforge.conformance.operators.registry import generates


@dataclass(frozen=True)
class _Window:
    kernel: list[int]
    strides: list[int]
    dilations: list[int]
    #: All beginnings, then all ends.
    pads: list[int]
    auto_pad: str | None

    @property
    def spans(self) -> list[int]:
        return [(k - 1) * step + 1 for k, step in zip(self.kernel, self.dilations, strict=True)]


def _window(d: Draw, *, dilated: bool = True, automatic: bool = True) -> _Window:
    rank = d.pick(1, 2, 2, 2, 3)
    kernel = [d.integer(1, 3 if rank == 3 else 5) for _ in range(rank)]
    strides = [d.integer(1, 3) for _ in kernel] if d.chance(0.6) else [1] * rank
    dilations = [d.integer(1, 3) for _ in kernel] if dilated and d.chance(0.3) else [1] * rank
    auto_pad = d.pick("VALID", "SAME_UPPER", "SAME_LOWER") if automatic and d.chance(0.3) else None
    pads = [0] * 2 * rank
    if not auto_pad and d.chance(0.75):
        symmetric = [d.integer(0, k // 2) for k in kernel] * 2
        pads = symmetric if d.chance() else [d.integer(0, k - 1) for k in kernel * 2]
    return _Window(kernel, strides, dilations, pads, auto_pad)


def _attributes(d: Draw, window: _Window) -> dict[str, Any]:
    """Spell the window, leaving out some of the defaults."""

    def unless_default(values: list[int], default: int) -> list[int] | None:
        return None if set(values) == {default} and d.chance() else values

    return {
        "strides": unless_default(window.strides, 1),
        "dilations": unless_default(window.dilations, 1),
        "pads": None if window.auto_pad else unless_default(window.pads, 0),
        "auto_pad": window.auto_pad or d.pick(None, "NOTSET"),
    }


def _extents(d: Draw, window: _Window) -> list[int]:
    return [d.dim(span, span + (3 if len(window.spans) == 3 else 8)) for span in window.spans]


@generates("Conv", cases=200)
def conv(d: Draw) -> Node:
    window = _window(d)
    groups, depth = d.extent("groups", d.pick(1, 1, 2, 3)), d.extent("depth", d.integer(1, 4))
    filters = groups * d.extent("filters", d.integer(1, 3))
    scale = (depth * math.prod(window.kernel)) ** -0.5
    return Node(
        d.values([d.dim(high=3), groups * depth, *_extents(d, window)]),
        d.values([filters, depth, *window.kernel], scale),
        d.values([filters]) if d.chance() else None,
        group=groups if groups > 1 or d.chance() else None,
        kernel_shape=d.pick(None, window.kernel),
        **_attributes(d, window),
    )


@generates("ConvTranspose", cases=150)
def conv_transpose(d: Draw) -> Node:
    # Before opset 11 the specification contradicts itself on which side automatic padding favours.
    automatic = d.opset >= 11
    window = _window(d, automatic=automatic)
    if window.auto_pad:
        # A stride past the kernel would make SAME padding negative.
        window = replace(window, strides=list(map(min, window.strides, window.spans)))
    groups, depth = d.extent("groups", d.pick(1, 1, 2, 3)), d.extent("depth", d.integer(1, 4))
    filters = d.extent("filters", d.integer(1, 3))
    extents = [d.dim(k + 1, k + 3) for k in window.kernel]
    extra = [d.integer(0, stride - 1) for stride in window.strides] if d.chance(0.3) else None
    attributes = _attributes(d, window)
    if automatic and not window.auto_pad and d.chance(0.2):
        extents = [d.integer(3, 5) for _ in window.kernel]
        full = zip(extents, window.strides, window.spans, strict=True)
        output_shape = [(n - 1) * stride + span - d.integer(0, 2) for n, stride, span in full]
        attributes |= {"pads": None, "output_shape": output_shape}
    scale = (depth * math.prod(window.kernel)) ** -0.5
    return Node(
        d.values([d.dim(high=2), groups * depth, *extents]),
        d.values([groups * depth, filters, *window.kernel], scale),
        d.values([groups * filters]) if d.chance() else None,
        group=groups if groups > 1 or d.chance() else None,
        kernel_shape=d.pick(None, window.kernel),
        output_padding=extra,
        **attributes,
    )


def _pool(d: Draw, dilations_since: int, outputs: int = 1, **attributes: Any) -> Node:
    dilated = d.opset >= dilations_since
    # Only ORT computes MaxPool's indices, and it is wrong about dilations with SAME padding.
    window = _window(d, dilated=dilated, automatic=outputs == 1)
    attributes |= _attributes(d, window)
    if not dilated:
        del attributes["dilations"]
    # Mostly negative data shows padding that takes part in a maximum.
    x = d.values([d.dim(high=3), d.dim(1, 3), *_extents(d, window)]) - d.pick(0, 2)
    # With VALID, ONNX's text ignores ceil_mode and its shape inference does not.
    ceil_mode = None if window.auto_pad == "VALID" else d.since(10, 0, 1, 1)
    return Node(x, outputs=outputs, kernel_shape=window.kernel, ceil_mode=ceil_mode, **attributes)


@generates("MaxPool", cases=200, exact=True)
def max_pool(d: Draw) -> Node:
    return _pool(d, 10, outputs=2 if d.chance(0.05) else 1)


@generates("AveragePool", cases=200)
def average_pool(d: Draw) -> Node:
    return _pool(d, 19, count_include_pad=d.pick(None, 0, 1, 1))
