"""Operators that move data without computing, or that make tensors from shapes."""

import itertools
import math

import numpy as np
from onnx import numpy_helper

from epforge.conformance.draw import Draw, Node, setting
from epforge.conformance.operators.registry import ALL_TYPES, NUMBERS, generates


@generates("Identity", "Size", types=ALL_TYPES, cases=20, exact=True)
def whole_tensor(d: Draw) -> Node:
    return Node(d.hard_values(d.shape()))


@generates("Shape", types=ALL_TYPES)
def shape_of(d: Draw) -> Node:
    bounds = range(-7, 8)
    return Node(d.values(d.shape()), start=d.since(15, *bounds), end=d.since(15, *bounds))


@generates("Dropout", exact=True)
def dropout(d: Draw) -> Node:
    x = d.hard_values(d.shape())
    if d.opset < 12:
        return Node(x, ratio=d.pick(None, 0.3))
    ratio = d.pick(None, setting(0.3, np.float32))
    return Node(x, ratio, d.pick(None, setting(False, bool)), outputs=d.pick(1, 1, 2))


@generates("Reshape", types=ALL_TYPES, cases=80, exact=True)
def reshape(d: Draw) -> Node:
    shape = d.shape()
    if 0 in shape:
        allowzero = d.since(14, 1)
        return Node(
            d.values(shape), setting(shape[::-1] if allowzero else [*shape, 2]), allowzero=allowzero
        )
    # Deal the dimensions out over a new rank, then hide some of them behind 0 and -1.
    rank = d.integer(1, 5) if shape else d.integer(0, 2)
    copied = d.integer(0, min(len(shape), rank - 1)) if shape else 0
    rest = [1] * (rank - copied)
    for dim in shape[copied:]:
        rest[d.settings.randrange(len(rest))] *= dim
    if rest and d.chance():
        rest[d.settings.randrange(len(rest))] = -1
    return Node(d.hard_values(shape), setting([0] * copied + rest), allowzero=d.since(14, 0))


@generates("Flatten", types=ALL_TYPES, exact=True)
def flatten(d: Draw) -> Node:
    shape = d.shape(min_rank=1)
    return Node(d.hard_values(shape), axis=d.pick(None, len(shape), d.axis(len(shape))))


@generates("Squeeze", types=ALL_TYPES, exact=True)
def squeeze(d: Draw) -> Node:
    shape = d.shape(min_rank=1)
    axes = d.axes(len(shape))
    for axis in axes:
        shape[axis] = 1
    x = d.hard_values(shape)
    if d.chance(0.25):
        return Node(x)
    return Node(x, setting(axes)) if d.opset >= 13 else Node(x, axes=axes)


@generates("Unsqueeze", types=ALL_TYPES, exact=True)
def unsqueeze(d: Draw) -> Node:
    x, count = d.hard_values(d.shape(max_rank=4)), d.integer(1, 3)
    rank = x.ndim + count
    chooser = d.settings if d.opset >= 13 else d.model
    axes = [d.spell(axis, rank) for axis in chooser.sample(range(rank), count)]
    return Node(x, setting(axes)) if d.opset >= 13 else Node(x, axes=axes)


@generates("Transpose", types=ALL_TYPES, cases=60, exact=True)
def transpose(d: Draw) -> Node:
    x = d.hard_values(d.shape(max_rank=6))
    return Node(x, perm=d.model.sample(range(x.ndim), x.ndim) if x.ndim and d.chance(0.8) else None)


@generates("DepthToSpace", types=ALL_TYPES, exact=True)
def depth_to_space(d: Draw) -> Node:
    side = d.pick(1, 2, 2, 3)
    shape = [d.dim(), d.dim(1) * side**2, d.dim(1), d.dim(1)]
    return Node(d.hard_values(shape), blocksize=side, mode=d.since(11, "DCR", "CRD"))


@generates("SpaceToDepth", types=ALL_TYPES, exact=True)
def space_to_depth(d: Draw) -> Node:
    side = d.pick(1, 2, 2, 3)
    shape = [d.dim(), d.dim(1), d.dim(1) * side, d.dim(1) * side]
    return Node(d.hard_values(shape), blocksize=side, mode=d.since(28, "DCR", "CRD"))


@generates("Concat", types=ALL_TYPES, cases=60, exact=True)
def concat(d: Draw) -> Node:
    shape = d.shape(min_rank=1)
    axis = d.axis(len(shape))
    parts = []
    for _ in range(d.pick(1, 2, 2, 3, 4, 40)):
        shape[axis] = 0 if d.chance(0.1) else d.dim()
        parts.append(d.hard_values(shape))
    return Node(*parts, axis=axis)


@generates("Split", types=ALL_TYPES, cases=80, exact=True)
def split(d: Draw) -> Node:
    shape, count = d.shape(min_rank=1), d.integer(1, 4)
    axis = d.axis(len(shape))
    if d.chance(0.4):
        # With num_outputs, the last part may be shorter.
        shortfall = d.integer(0, 1) if d.opset >= 18 else 0
        shape[axis] = count * d.dim(2) - shortfall
        parts = count if d.opset >= 18 else None
        return Node(d.hard_values(shape), outputs=count, axis=axis or None, num_outputs=parts)
    shape[axis] = d.extent("split", d.integer(1, 12))
    chooser = d.settings if d.opset >= 13 else d.model
    cuts = sorted(chooser.randint(0, shape[axis]) for _ in range(count - 1))
    sizes = [end - start for start, end in itertools.pairwise([0, *cuts, shape[axis]])]
    if d.opset >= 13:
        return Node(d.hard_values(shape), setting(sizes), outputs=count, axis=axis or None)
    return Node(d.hard_values(shape), outputs=count, axis=axis or None, split=sizes)


@generates("Slice", types=ALL_TYPES, cases=150, exact=True)
def slice_(d: Draw) -> Node:
    x = d.hard_values(d.shape(min_rank=1, max_rank=4))
    axes = d.axes(x.ndim) if d.chance(0.75) else None
    count = len(axes) if axes else x.ndim
    index_type = d.since(10, np.int32) or np.int64
    limits = np.iinfo(index_type)
    strides = d.since(10, [1], [1, 2, 3], [1, 2, -1, -1, -2])
    chooser = d.settings if d.opset >= 10 else d.model
    starts, ends, steps = [], [], []
    for _ in range(count):
        step = chooser.choice(strides or [1])
        near = chooser.choice([0, 0, 1, 2, -2, -4, -100, limits.min])
        far = chooser.choice([-1, -1, 2, 3, 4, 100, limits.max - 1 if step < 0 else limits.max])
        starts.append(near if step > 0 else far)
        ends.append(far if step > 0 else near)
        steps.append(step)
    if d.opset < 10:
        return Node(x, starts=starts, ends=ends, axes=axes)
    operands = [starts, ends, axes, steps if strides else None]
    return Node(x, *(setting(values, index_type) if values else None for values in operands))


@generates("Gather", types=ALL_TYPES, cases=100, exact=True)
def gather(d: Draw) -> Node:
    shape = d.shape(min_rank=1, max_rank=4)
    axis = d.axis(len(shape))
    size = shape[axis] = d.extent("table", d.integer(1, 9))
    lowest = -size if d.opset >= 11 and d.chance() else 0
    indices = d.data.integers(lowest, size, [d.dim(high=4) for _ in range(d.integer(0, 3))])
    index_type = d.pick(np.int32, np.int64, np.int64)
    return Node(d.hard_values(shape), np.asarray(indices, index_type), axis=axis or None)


@generates("Expand", types=ALL_TYPES, cases=60, exact=True)
def expand(d: Draw) -> Node:
    shape = d.shape()
    source = d.broadcast_to(shape)
    leading = [d.settings.randint(1, 3) for _ in range(d.integer(0, 1))]
    return Node(
        d.hard_values(source), setting([*leading, *(1 if d.chance(0.2) else n for n in shape)])
    )


@generates("Tile", types=ALL_TYPES, exact=True)
def tile(d: Draw) -> Node:
    x = d.hard_values(d.shape(min_rank=1, max_rank=4))
    return Node(x, setting([d.settings.randint(0 if d.empty else 1, 3) for _ in x.shape]))


@generates("Pad", types=ALL_TYPES, cases=150, exact=True)
def pad(d: Draw) -> Node:
    mode = d.pick(None, "constant", "constant", "reflect", "edge", d.since(19, "wrap"))
    constant = mode in (None, "constant")
    crops = constant and d.chance(0.25)
    x = d.hard_values(d.shape(1, 4, low=0 if constant and not crops else 3))
    axes = d.axes(x.ndim) if d.opset >= 18 and d.chance(0.4) else None
    chooser = d.settings if d.opset >= 11 else d.model
    # Real models pad only the spatial axes, and some libraries can pad no others.
    spatial_only = d.chance()
    pads = [
        0 if spatial_only and axis % x.ndim < 2 else chooser.randint(-1 if crops else 0, 2)
        for axis in (axes or list(range(x.ndim))) * 2
    ]
    if d.opset < 11:
        return Node(x, mode=mode, pads=pads, value=d.pick(None, 1.5))
    value = d.hard_values([]) if d.chance() else None
    return Node(x, setting(pads), value, setting(axes) if axes else None, mode=mode)


@generates("ConstantOfShape", types=ALL_TYPES, exact=True)
def constant_of_shape(d: Draw) -> Node:
    sizes = [d.settings.randint(0 if d.empty else 1, 5) for _ in range(d.integer(0, 4))]
    shape = [d.extent(f"axis {min(axis, 2)}", size) for axis, size in enumerate(sizes)]
    value = numpy_helper.from_array(np.array([d.pick(0, 1, 2.5, 100)]).astype(d.dtype))
    return Node(setting(shape), value=d.pick(None, value, value, value))


@generates("Range", types=NUMBERS)
def range_(d: Draw) -> Node:
    steps = [1, 1, 2, 3, -1, -2, *([0.25, -1.5] if d.dtype.kind == "f" else [])]
    start, step = d.settings.randint(-5, 5), d.settings.choice(steps)
    span = d.settings.randint(-2, 20)
    # float16 cannot count far.
    limit = start + math.copysign(1, step) * (
        span if d.dtype == np.float16 else d.extent("span", span)
    )
    return Node(*(setting(value, d.dtype) for value in (start, limit, step)))
