"""CANN's Gather takes no negative index, and faults on one that is too large."""

import numpy as np
import pytest
from cann.provider.support import with_and_without_capture
from support.checks import Checked, error_of
from support.models import floats, ints, parse

pytestmark = pytest.mark.native

INT32, INT64 = np.iinfo(np.int32), np.iinfo(np.int64)
OUT_OF_RANGE = {
    "int32": [5, -6, 1000, INT32.max, INT32.min],
    # The first would be in range if it were cut to 32 bits.
    "int64": [2**32 + 1, 5, -6, -(2**32), INT64.max, INT64.min],
}


def lookup(index_type="int64", axis=0):
    return parse(f"""(float[5, 5] table, {index_type}[n, m] at) => (y) {{
        rows = Gather<axis = {axis}>(table, at)
        y = Neg(rows)
    }}""")


@with_and_without_capture
@pytest.mark.parametrize("index_type", ["int32", "int64"])
@pytest.mark.parametrize("axis", [0, -1])
def test_negative_indices_count_from_the_end(cann, options, index_type, axis):
    checked = Checked(cann, lookup(index_type, axis), options=options)
    for at in [[[0, 4, 2]], [[-1, -5, 3]], [[-2, -2, 0]], [[-3]], [[]]]:
        checked.run(table=floats(5, 5), at=np.array(at, index_type))


@with_and_without_capture
@pytest.mark.parametrize("index_type", ["int32", "int64"])
def test_an_index_out_of_range_is_an_error_that_names_the_node(cann, options, index_type):
    checked = Checked(cann, lookup(index_type), options=options)
    for index in OUT_OF_RANGE[index_type]:
        at = np.array([[0, index, 1]], index_type)
        assert "rows_node" in error_of(checked.session.run, {"table": floats(5, 5), "at": at})
        checked.run(table=floats(5, 5), at=np.array([[0, -5, 4]], index_type))


def test_the_error_names_the_one_gather_of_several_that_is_at_fault(cann):
    model = parse("""(float[5, 2] table, int64[2, 40] i, int64[2, 40] j) => (y) {
        first = Gather(table, i)
        second = Gather(table, j)
        y = Add(first, second)
    }""")
    session = cann.open(model)
    good, bad = np.zeros((2, 2, 40), np.int64)
    bad[1, 39] = 5
    for i, j, guilty, innocent in [(bad, good, "first", "second"), (good, bad, "second", "first")]:
        message = error_of(session.run, {"table": floats(5, 2), "i": i, "j": j})
        assert f"{guilty}_node" in message
        assert f"{innocent}_node" not in message


def test_indices_that_the_device_computes(cann):
    model = parse("""(float[5, 3] table, float[n, 100] scores) => (y) {
        best = ArgMax<axis = 1, keepdims = 0>(scores)
        y = Gather(table, best)
    }""")
    checked = Checked(cann, model)
    scores = np.eye(100, dtype=np.float32)
    checked.run(table=floats(5, 3), scores=scores[[4, 0]])
    feeds = {"table": floats(5, 3), "scores": scores[[4, 5]]}
    assert "y_node" in error_of(checked.session.run, feeds)


@pytest.mark.parametrize("index", [3, -4])
def test_a_constant_index_that_only_some_shapes_have(cann, index):
    model = parse(f"(float[n, 2] x) => (y) <int64 at = {{{index}}}> {{ y = Gather(x, at) }}")
    checked = Checked(cann, model)
    checked.run(x=floats(4, 2))
    assert "y_node" in error_of(checked.session.run, {"x": floats(3, 2)})
    assert "y_node" in error_of(checked.session.run, {"x": floats(0, 2)})
    checked.run(x=floats(6, 2))


def test_an_index_into_a_shape(cann):
    model = parse("""(float[n, m] x, int64[1] at) => (y) {
        dims = Shape(x)
        size = Gather(dims, at)
        y = ConstantOfShape(size)
    }""")
    checked = Checked(cann, model)
    for index in (0, 1, -1, -2):
        checked.run(x=floats(2, 3), at=ints(index))
    for index in (2, -3, INT64.min):
        assert "size_node" in error_of(checked.session.run, {"x": floats(2, 3), "at": ints(index)})


def test_bounds_of_a_slice_are_clamped(cann):
    model = parse("""(float[6, 2] x, int64[1] start, int64[1] end, int64[1] step) => (y)
    <int64[1] axis = {0}> { y = Slice(x, start, end, axis, step) }""")
    checked = Checked(cann, model)
    for start, end, step in [
        (INT64.min, INT64.max, 1),
        (INT64.max, INT64.min, -1),
        (-100, 100, 4),
        (100, 200, 1),
        (1, 6, 2**40),
        (4, 1, 1),
    ]:
        checked.run(x=floats(6, 2), start=ints(start), end=ints(end), step=ints(step))
