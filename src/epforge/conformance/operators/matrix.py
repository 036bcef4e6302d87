"""Matrix products and normalisations."""

from epforge.conformance.draw import Draw, Node
from epforge.conformance.operators.registry import NUMBERS, generates


def _unit_sum(terms: int) -> float:
    """The scale of weights that keeps a sum of `terms` products at unit size."""
    return float(max(terms, 1) ** -0.5)


def _product_sizes(d: Draw) -> tuple[int, int, int]:
    rows, depth, columns = d.dim(high=9), d.dim(high=40), d.dim(high=9)
    if d.chance():
        depth, columns = d.extent("depth", d.integer(1, 40)), d.extent("columns", d.integer(1, 9))
    return rows, depth, columns


@generates("MatMul", types=NUMBERS, cases=100)
def matmul(d: Draw) -> Node:
    rows, depth, columns = _product_sizes(d)
    batch = [d.dim(high=3) for _ in range(d.pick(0, 1, 1, 2, 2, 3, 5))]
    left = [depth] if d.chance(0.15) else [*d.broadcast_to(batch), rows, depth]
    right = [depth] if d.chance(0.15) else [*d.broadcast_to(batch), depth, columns]
    return Node(d.values(left), d.values(right, _unit_sum(depth)))


@generates("Gemm", cases=100)
def gemm(d: Draw) -> Node:
    rows, depth, columns = _product_sizes(d)
    transpose_a, transpose_b = d.pick(None, 0, 1), d.pick(None, 0, 1, 1)
    has_bias = d.opset < 11 or d.chance(0.75)
    return Node(
        d.values([depth, rows] if transpose_a else [rows, depth]),
        d.values([columns, depth] if transpose_b else [depth, columns], _unit_sum(depth)),
        d.values(d.broadcast_to([rows, columns])) if has_bias else None,
        alpha=d.pick(None, 1.0, 0.5, -1.5),
        beta=d.pick(None, 1.0, 0.0, 0.35),
        transA=transpose_a,
        transB=transpose_b,
    )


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
