"""GroupQueryAttention, which also keeps a cache of keys and values."""

from dataclasses import dataclass, replace

import numpy as np

from epforge.base.arrays import Array
from epforge.conformance.draw import Draw, Node, setting
from epforge.conformance.operators.registry import ORT, generates

GROUP_QUERY_ATTENTION = ORT + "GroupQueryAttention"
#: The positions of its operands.
SEQLENS_K, TOTAL = 5, 6

#: The rotary tables have at least so many rows, so that one constant serves every run.
_TABLE_ROWS = 400


@dataclass(frozen=True)
class Step:
    """The sizes of one run."""

    new: int
    #: The length of the past, or None if the node has no past.
    capacity: int | None
    #: For each batch item, its tokens so far and the new ones, without padding.
    lengths: list[int]


def attention_node(d: Draw, step: Step, heads: int, shared: int, width: int) -> Node:
    """A node of these sizes with the default attributes."""
    batch = len(step.lengths)
    past = None if step.capacity is None else [batch, shared, step.capacity, width]
    return Node(
        *(d.values([batch, step.new, count * width]) for count in (heads, shared, shared)),
        *(None if past is None else d.values(past) for _ in range(2)),
        setting(np.array(step.lengths) - 1, np.int32),
        setting(max(step.lengths), np.int32),
        outputs=3,
        num_heads=heads,
        kv_num_heads=shared,
    )


def rotary_tables(d: Draw, rows: int, pairs: int) -> list[Array]:
    angles = d.data.uniform(-np.pi, np.pi, [rows, pairs])
    return [np.cos(angles).astype(d.dtype), np.sin(angles).astype(d.dtype)]


def _step(d: Draw, past: str, most_new: int, most_cached: int) -> Step:
    """The lengths change from run to run, also where the shapes are static."""
    kind = "prompt" if past == "none" else d.sizes.choice(["prompt", "token", "token", "chunk"])
    batch = 1 if kind == "chunk" else d.dim(1, 3)
    new = 1 if kind == "token" else d.dim(max(most_new // 2, 2), most_new)
    cached = d.dim(most_cached // 2, most_cached)
    if kind == "prompt":
        total, capacity = new, {"none": None, "growing": 0, "spare": new + cached}[past]
    elif past == "growing":
        total, capacity = cached + new, cached
    else:
        total, capacity = int(d.data.integers(1, cached + 1)) + new, cached + new
    lengths = d.data.integers(1, total + 1, batch)
    lengths[d.data.integers(batch)] = total
    return Step(new, capacity, lengths.tolist())


# A long cache would make the stretched cases too large, so `decoder_cases` has the long ones.
@generates(GROUP_QUERY_ATTENTION, cases=56, inputs=(3, 4, SEQLENS_K, TOTAL), stretches=False)
def group_query_attention(d: Draw) -> Node:
    width = d.pick(8, 16, 16, 24, 32, 64, 64, 128)
    shared = d.pick(1, 1, 2, 3) if width < 64 else d.pick(1, 1, 2)
    heads = shared * d.pick(1, 1, 2, 2, 3, 3, 4, 5, 6, 7, 8)
    past = d.pick("none", "growing", "growing", "spare", "spare")
    most_new, most_cached = d.pick((4, 6), (4, 6), (9, 20), (20, 40), (70, 9), (3, 320))
    step = _step(d, past, most_new, most_cached)
    window = d.pick(None, None, None, None, -1, 1, 3, most_cached // 2)
    if window not in (None, -1) and step.new > 1:
        # With a window, padding has no one right result. `decoder_cases` judges it by bounds.
        step = replace(step, lengths=[max(step.lengths)] * len(step.lengths))
    plain = attention_node(d, step, heads, shared, width)

    operands = list(plain.operands)
    if d.chance():
        packed = d.values([len(step.lengths), step.new, (heads + 2 * shared) * width])
        operands[:3] = [packed, None, None]
    if d.chance(0.3):
        operands[TOTAL] = setting([max(step.lengths)], np.int32)
    # ORT rotates only heads of a multiple of 16, and only a multiple of 8 pairs.
    rotates = width % 16 == 0 and d.chance(0.7)
    if rotates:
        operands += rotary_tables(d, _TABLE_ROWS, d.pick(width // 2, 8))
    return Node(
        *operands,
        outputs=3,
        **plain.attributes,
        do_rotary=1 if rotates else d.pick(None, 0),
        rotary_interleaved=d.pick(None, 0, 1, 1) if rotates else None,
        local_window_size=window,
        scale=d.pick(None, None, 0.0, 0.5 * width**-0.5),
        softcap=d.pick(None, None, 0.0, 1.5),
    )
