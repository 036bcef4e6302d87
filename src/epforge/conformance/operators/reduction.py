"""Operators that combine the values along some axes."""

import numpy as np

from epforge.base.arrays import Array
from epforge.conformance.draw import Draw, Node, setting
from epforge.conformance.operators.registry import NUMBERS, generates


def _reduce(d: Draw, x: Array, axes_operand_since: int) -> Node:
    axes = d.axes(x.ndim) if x.ndim and d.chance(0.75) else None
    keepdims = d.pick(None, 0, 0, 1)
    if d.opset < axes_operand_since:
        return Node(x, axes=axes, keepdims=keepdims)
    operand = setting(axes or []) if axes or d.chance() else None
    return Node(x, operand, keepdims=keepdims, noop_with_empty_axes=d.pick(None, 0, 1))


@generates("ReduceSum", types=NUMBERS, cases=60)
def reduce_sum(d: Draw) -> Node:
    return _reduce(d, d.values(d.shape(), 0.25), 13)


@generates("ReduceMean", cases=60)
def reduce_mean(d: Draw) -> Node:
    # The mean of no values is undefined.
    return _reduce(d, d.values(d.shape(low=1)), 18)


@generates("ReduceL1", "ReduceL2", "ReduceSumSquare", "ReduceLogSumExp", cases=24)
def reduce_function(d: Draw) -> Node:
    return _reduce(d, d.values(d.shape(low=1)), 18)


@generates("ReduceLogSum", cases=24)
def reduce_log_sum(d: Draw) -> Node:
    return _reduce(d, d.positive(d.shape(low=1)), 18)


@generates("ReduceProd", types=NUMBERS, cases=30)
def reduce_product(d: Draw) -> Node:
    shape = d.shape(low=1)
    sizes = np.exp(d.data.normal(0, 0.01, shape)) if d.dtype.kind == "f" else 1
    twos = np.where(d.data.random(shape) < 4 / (4 + np.prod(shape)), 2, 1)
    return _reduce(d, np.asarray(sizes * twos * d.data.choice([-1, 1], shape), d.dtype), 18)


@generates("CumSum", types=NUMBERS, cases=30)
def cum_sum(d: Draw) -> Node:
    shape = d.shape(min_rank=1)
    axis = setting(d.axis(len(shape)), d.pick(np.int32, np.int64))
    return Node(d.values(shape, 0.25), axis, exclusive=d.pick(None, 1), reverse=d.pick(None, 1))


@generates("ReduceMax", "ReduceMin", types=(*NUMBERS, "bool"), cases=60, exact=True)
def reduce_extremum(d: Draw) -> Node:
    # From opset 18, the result for no values is the type's extreme.
    shape = d.shape(low=0 if d.opset >= 18 and d.dtype.kind == "f" else 1)
    return _reduce(d, d.hard_values(shape, nan=False), 18)


@generates("ArgMax", "ArgMin", types=NUMBERS)
def arg_extremum(d: Draw) -> Node:
    shape = d.shape(min_rank=1)
    axis = d.axis(len(shape))
    shape[axis] = max(shape[axis], 1)
    x = d.hard_values(shape, nan=False)
    return Node(
        x.round() if d.chance() else x,  # Whole numbers tie often.
        axis=axis or None,
        keepdims=d.pick(None, 0, 1),
        select_last_index=d.since(12, 0, 1),
    )


@generates("Softmax", "LogSoftmax", cases=60)
def softmax(d: Draw) -> Node:
    """Before opset 13 it works on all axes from `axis` on, and `axis` defaults to 1."""
    shape = d.shape(min_rank=1)
    axis = None if len(shape) > 1 and d.chance(0.25) else d.axis(len(shape))
    x = d.values(shape, 2) + d.pick(0, 0, 200, -200)
    if d.chance(0.2):
        # A mask, which leaves one finite value in every slice along any axis.
        masked = (d.data.random(shape) < 0.3) & (np.indices(shape).min(axis=0) > 0)
        x = np.where(masked, -np.inf, x).astype(d.dtype)
    return Node(x, axis=axis)


@generates("GlobalAveragePool", cases=30)
@generates("GlobalMaxPool", cases=30, exact=True)
def global_pool(d: Draw) -> Node:
    return Node(d.values([d.dim(), d.dim(1), *d.shape(1, 3, low=1)]))
