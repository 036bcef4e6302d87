"""Matrix products."""

import math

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


#: In these, each point stands for an axis under the ellipsis.
_EQUATIONS = (
    "ij,jk->ik", "bij,bjk->bik", "bhqd,bhkd->bhqk", "bqc,bchw->bqhw", "ij,kj", "i,i", "i,j->ji",
    "ijk->kij", "ijk->j", "ij->", "ii->i", "ii", "bii,bij->bj", "ij,ij->ij", "ij,jk,kl->il",
    "bi,ij,bj->b", "i,j,k->kij", "ij,j,jk", "ij,ij,ij->j", "ai,bi,ci->abc", "i,ij,j",
    "ijk,jl->il", "..ij,..jk->..ik", ".ij,.jk", "b.i,i->.b", " Ab , bC -> CA ",
)  # fmt: skip


@generates("Einsum", cases=60)
def einsum(d: Draw) -> Node:
    equation = d.pick(*_EQUATIONS)
    terms = equation.replace(" ", "").partition("->")[0].split(",")
    # An axis that an operand has twice would make it too large if it were stretched.
    sizes = {
        letter: d.sizes.randint(1, 4)
        if any(term.count(letter) > 1 for term in terms)
        else d.dim(1, 4)
        for letter in dict.fromkeys("".join(terms))
    }
    shapes = [[sizes[letter] for letter in term] for term in terms]
    if len(terms) > 1 and len(set(terms[-1])) == len(terms[-1]) and d.chance(0.3):
        shapes[-1][0] = 1
    operands = [d.values(shape, _unit_sum(math.prod(shape)) ** 0.5) for shape in shapes]
    return Node(*operands, equation=equation.replace("..", ".").replace(".", "..."))
