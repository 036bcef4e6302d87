"""GroupQueryAttention is probed as other attention is, with two corners left open."""

import numpy as np

from epforge.base.arrays import Array
from epforge.conformance.arithmetic.probing import probed
from epforge.conformance.arithmetic.registry import Operation, bounds
from epforge.conformance.bounds import Bounds
from epforge.conformance.decoder_reference import new_positions
from epforge.conformance.operators.cached_attention import GROUP_QUERY_ATTENTION, SEQLENS_K, TOTAL


@bounds(GROUP_QUERY_ATTENTION)
def cached_attention(op: Operation, *operands: Array | None) -> list[Bounds]:
    mixed, keys, values = probed(op, *operands)
    if op.attributes.get("local_window_size", -1) >= 0:
        # ORT's own kernels disagree on the window of a query that is padding. Any number will do.
        ends, total = operands[SEQLENS_K], operands[TOTAL]
        assert ends is not None
        assert total is not None
        is_padding = (new_positions(ends, total, mixed.low.shape[1]) > ends[:, None])[..., None]
        largest = float(np.finfo(op.dtype).max)
        numbers = Bounds.around(np.zeros(mixed.low.shape), largest)
        either = Bounds.any_of([mixed, numbers])
        low = np.where(is_padding, either.low, mixed.low)
        high = np.where(is_padding, either.high, mixed.high)
        mixed = Bounds(low, high, mixed.nan).or_nan(np.isnan(mixed.low))

    # A value that a query cannot see may be skipped, or get a weight of zero, which keeps its NaN.
    # The past's stale rows are not in the present, so a NaN in them must never come through.
    has_nan = np.isnan(values.low).any(2)
    by_head = has_nan.repeat(op.attributes["num_heads"] // op.attributes["kv_num_heads"], 1)
    return [mixed.or_nan(by_head.reshape(len(by_head), 1, -1)), keys, values]
