"""Normalisations."""

import numpy as np

from epforge.base.arrays import Array
from epforge.conformance.draw import Draw, Node
from epforge.conformance.operators.registry import ORT, generates


@generates("BatchNormalization")
def batch_normalization(d: Draw) -> Node:
    channels = d.extent("channels", d.integer(1, 6))
    return Node(
        d.values([d.dim(), channels, *d.shape(max_rank=4, low=1)]),
        *(d.values([channels]) for _ in range(3)),
        d.positive([channels]),
        epsilon=d.pick(None, 1e-3, 0.5),
        momentum=d.pick(None, 0.5),
    )


@generates("InstanceNormalization")
def instance_normalization(d: Draw) -> Node:
    channels = d.extent("channels", d.integer(1, 6))
    return Node(
        d.values([d.dim(), channels, *d.shape(1, 3, low=3)]),
        d.values([channels]),
        d.values([channels]),
        epsilon=d.pick(None, 1e-3, 0.5),
    )


@generates("LayerNormalization", cases=80)
def layer_normalization(d: Draw) -> Node:
    outer = d.shape(max_rank=3)
    inner = [d.extent("normalized", d.integer(3, 9)) for _ in range(d.pick(1, 1, 2, 3))]
    scale, bias = (d.broadcast_to(inner) if d.chance(0.25) else inner for _ in range(2))
    axis = d.spell(len(outer), len(outer) + len(inner))
    return Node(
        d.values([*outer, *inner]),
        d.values(scale),
        d.values(bias) if d.chance(0.7) else None,
        outputs=d.pick(1, 1, 1, 2, 3),
        axis=None if axis == -1 and d.chance() else axis,
        epsilon=d.pick(None, 1e-12, 0.5),
    )


@generates("GroupNormalization", cases=20)
def group_normalization(d: Draw) -> Node:
    groups = d.extent("groups", d.integer(1, 3))
    channels = groups * d.extent("channels", d.integer(1, 3))
    return Node(
        d.values([d.dim(1), channels, *d.shape(1, 3, low=3)]),
        d.values([channels]),
        d.values([channels]),
        num_groups=groups,
        epsilon=d.pick(None, 1e-3, 0.5),
    )


@generates("RMSNormalization", "SimplifiedLayerNormalization", cases=24)
def rms_normalization(d: Draw) -> Node:
    outer = d.shape(max_rank=3, low=1)
    inner = [d.extent("normalized", d.integer(3, 9)) for _ in range(d.pick(1, 1, 2))]
    axis = d.spell(len(outer), len(outer) + len(inner))
    return Node(
        d.values([*outer, *inner]),
        d.values(inner),
        axis=None if axis == -1 and d.chance() else axis,
        epsilon=d.pick(None, 1e-12, 0.5),
    )


def _with_skip(d: Draw, optional: int) -> Node:
    shape = [d.dim(1, 3), d.dim(1), d.extent("width", d.integer(3, 20))]
    has_sum = d.chance()
    return Node(
        d.values(shape),
        d.values(d.pick(shape, shape, [1, *shape[1:]], shape[1:])),
        d.values(shape[-1:]),
        *(d.values(shape[-1:]) if d.chance(0.7) else None for _ in range(optional)),
        outputs=4 if has_sum else 1,
        unread=(1, 2) if has_sum else (),
        epsilon=d.pick(None, 1e-5, 0.5),
    )


@generates(ORT + "SkipLayerNormalization", cases=24)
def skip_layer_normalization(d: Draw) -> Node:
    return _with_skip(d, optional=2)


@generates(ORT + "SkipSimplifiedLayerNormalization", cases=24)
def skip_rms_normalization(d: Draw) -> Node:
    return _with_skip(d, optional=1)


@generates(ORT + "EmbedLayerNormalization", cases=24)
def embed_layer_normalization(d: Draw) -> Node:
    shape, width = [d.dim(1, 3), d.dim(1)], d.extent("width", d.integer(3, 20))
    positions = max(shape[1], 5)

    def ids(count: int) -> Array:
        return np.asarray(d.data.integers(0, count, shape), np.int32)

    has_segments = d.chance()
    return Node(
        ids(3),
        ids(2) if has_segments else None,
        d.values([3, width]),
        d.values([positions, width]),
        d.values([2, width]) if has_segments else None,
        d.values([width]),
        d.values([width]),
        ids(2) if d.chance(0.7) else None,
        ids(positions) if d.chance(0.3) else None,
        outputs=d.pick(2, 2, 3),
        epsilon=d.pick(None, 1e-5, 0.5),
    )


@generates("LpNormalization", cases=20)
def lp_normalization(d: Draw) -> Node:
    shape = d.shape(min_rank=1, low=1)
    return Node(
        d.sprinkle(d.values(shape), 0), axis=d.pick(None, d.axis(len(shape))), p=d.pick(None, 1, 2)
    )


@generates("LRN", cases=20)
def local_response(d: Draw) -> Node:
    return Node(
        d.values([d.dim(1, 2), d.dim(1, 7), d.dim(1), d.dim(1)]),
        size=d.pick(1, 3, 5),
        alpha=d.pick(None, 0.5),
        beta=d.pick(None, 0.5, 1.5),
        bias=d.pick(None, 2.0),
    )
