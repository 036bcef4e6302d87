"""A prompt with more scores than attention holds at once."""

import re

import numpy as np
import pytest
from support.checks import Checked
from support.models import floats, parse

pytestmark = pytest.mark.native

LENGTH = 1500
MAX_SCORES = 2**23


def largest_tensor(plan):
    shapes = re.findall(r"\[([\d, ]+)\] = ", plan)
    return max(np.prod([int(extent) for extent in shape.split(",")]) for shape in shapes)


def test_spelled_out_attention_with_shared_keys(plugin, plans):
    model = parse(
        """(float[1, 4, n, 2] q, float[1, 2, n, 2] k, float[1, 2, n, 2] v, float[1, 1, n, n] mask)
            => (y) { y = Attention(q, k, v, mask) }""",
        opset=23,
    )
    caches = {name: floats(1, 2, LENGTH, 2, seed=ord(name)) for name in "kv"}
    Checked(plugin, model, options={"dump_graphs": "1"}).run(
        q=floats(1, 4, LENGTH, 2), mask=floats(1, 1, LENGTH, LENGTH), **caches
    )
    assert largest_tensor(*plans()) <= MAX_SCORES < 4 * LENGTH**2


@pytest.mark.parametrize("window", [-1, 700])
def test_group_query_attention(plugin, plans, window):
    model = parse(
        f"""(float[1, n, 64] qkv, int32[1] last, int32 total) => (y, pk, pv) {{
            y, pk, pv = com.microsoft.GroupQueryAttention<num_heads=4, kv_num_heads=2,
                local_window_size={window}>(qkv, "", "", "", "", last, total)
        }}""",
        domains=["com.microsoft"],
    )
    Checked(plugin, model, options={"dump_graphs": "1"}).run(
        qkv=floats(1, LENGTH, 64), last=np.int32([LENGTH - 1]), total=np.array(LENGTH, np.int32)
    )
    assert largest_tensor(*plans()) <= MAX_SCORES
