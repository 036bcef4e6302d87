"""A plan is reused only when both the input shapes and the values that determine shapes agree."""

import numpy as np
import pytest
from cann.provider.support import counting, with_and_without_capture
from support.checks import Checked, check_network, error_of
from support.models import dense_layer, floats, ints, parse

from epforge.models import generate

pytestmark = pytest.mark.native

PLANS_KEPT = 32


def scales(*values):
    return np.array([1, 1, *values], np.float32)


#: A node that reads `a` and the input `p`, the type of `p`, and values of it.
SHAPED_BY_A_VALUE = {
    "Reshape": ("Reshape(a, p)", "int64[2]", [ints(4, 6), ints(6, 4), ints(2, -1), ints(0, -1)]),
    "Slice start": ("Slice(a, p, end, axis)", "int64[1]", [ints(0), ints(2), ints(-1), ints(9)]),
    "Slice axis": ("Slice(a, one, end, p)", "int64[1]", [ints(1), ints(2), ints(3), ints(-1)]),
    "Slice step": ("Slice(a, one, end, axis, p)", "int64[1]", [ints(1), ints(2), ints(-1)]),
    "Expand": ("Expand(a, p)", "int64[4]", [ints(2, 1, 1, 1), ints(3, 2, 3, 4), ints(1, 1, 1, 1)]),
    "Resize scales": ("Resize(a, , p)", "float[4]", [scales(2, 2), scales(1, 3), scales(2, 2.2)]),
    "Resize sizes": ("Resize(a, , , p)", "int64[4]", [ints(1, 2, 6, 4), ints(1, 2, 4, 6)]),
    "Tile": ("Tile(a, p)", "int64[4]", [ints(1, 1, 2, 1), ints(1, 1, 1, 2)]),
    "Pad": ("Pad(a, p)", "int64[8]", [ints(0, 0, 0, 1, 0, 0, 0, 0), ints(0, 0, 0, 0, 0, 0, 0, 1)]),
    "ReduceSum": ("ReduceSum(a, p)", "int64[1]", [ints(1), ints(2), ints(-1)]),
    "Unsqueeze": ("Unsqueeze(a, p)", "int64[1]", [ints(1), ints(2), ints(-1)]),
}


@with_and_without_capture
@pytest.mark.parametrize("name", SHAPED_BY_A_VALUE)
def test_equal_shapes_with_different_values(cann, options, name):
    node, kind, values = SHAPED_BY_A_VALUE[name]
    model = parse(f"""(float[1, 2, 3, 4] x, {kind} p) => (y) {{
        one = Constant<value_ints = [1]>()
        end = Constant<value_ints = [4]>()
        axis = Constant<value_ints = [3]>()
        a = Tanh(x)
        b = {node}
        y = Neg(b)
    }}""")
    checked = Checked(cann, model, options=options)
    for seed, value in enumerate(values * 3):
        checked.run(x=floats(1, 2, 3, 4, seed=seed), p=value)


@with_and_without_capture
def test_windows_of_one_size_at_different_places(cann, options):
    """Not even the output's shape tells these runs apart."""
    model = parse("""(float[8, 5] x, int64[1] start) => (y) <int64[1] size = {3}> {
        end = Add(start, size)
        window = Slice(x, start, end)
        y = Relu(window)
    }""")
    checked = Checked(cann, model, options=options)
    for start in [0, 1, 5, 0, 1, 5, 0]:
        checked.run(x=floats(8, 5), start=ints(start))


@pytest.mark.parametrize("source", ["Mod(p, large)", "Abs(p)"], ids=["on the CPU", "by arithmetic"])
def test_a_shape_that_an_earlier_node_computes(cann, source):
    model = parse(f"""(float[24] x, int64[2] p) => (y) <int64 large = {{1000}}> {{
        target = {source}
        b = Reshape(x, target)
        y = Softmax(b)
    }}""")
    checked = Checked(cann, model, allow_cpu=True)
    assert {"Reshape", "Softmax"} <= set(checked.placement.provider_nodes)
    for target in [(4, 6), (6, 4), (4, 6), (1, 24)]:
        checked.run(x=floats(24), p=ints(*target))


def test_a_shape_that_follows_from_data_on_the_device(cann):
    model = parse("""(float[100] x) => (y) <int64[1] zero = {0}> {
        peak = ArgMax(x)
        before = Slice(x, zero, peak)
        y = Neg(before)
    }""")
    checked = Checked(cann, model, allow_cpu=True)
    assert {"ArgMax", "Neg"} <= set(checked.placement.provider_nodes)
    lengths = {len(checked.run(x=floats(100, seed=seed))[0]) for seed in range(5)}
    assert len(lengths) > 1


def test_shapes_that_only_differ_in_rank_or_in_which_input_has_them(cann):
    model = parse("(float[] x, float[] z) => (y) { y = Sub(x, z) }")
    checked = Checked(cann, model)
    for left, right in [((2, 1), (2,)), ((2,), (1, 2)), ((2, 1, 2), ()), ((), (2, 1, 2))] * 2:
        checked.run(x=floats(*left), z=floats(*right, seed=1))


def test_a_failed_plan_is_not_kept_for_the_next_run(cann):
    checked = Checked(cann, parse("(float[6] x, int64[2] p) => (y) { y = Reshape(x, p) }"))
    for _ in range(2):
        assert "y_node" in error_of(checked.session.run, {"x": floats(6), "p": ints(4, 2)})
        checked.run(x=floats(6), p=ints(3, 2))


@with_and_without_capture
def test_batch_and_length_vary_within_one_partition(cann, options):
    network = generate("bert")
    session = cann.open(network.model, options=options)
    assert len(session.placement.partitions) == 1
    for seed, (batch, length) in enumerate([(2, 6), (6, 2), (3, 4), (1, 50), (2, 6), (2, 6)]):
        check_network(cann, session, network, network.feeds(batch=batch, length=length, seed=seed))


@with_and_without_capture
def test_results_stay_right_when_plans_are_evicted(cann, options):
    checked = Checked(cann, dense_layer(), options=options)
    for seed in range(2):
        for rows in range(1, PLANS_KEPT + 9):
            checked.run(x=floats(rows, 16, seed=seed))
            checked.run(x=floats(rows, 16, seed=seed + 2))


def test_the_plan_that_was_used_longest_ago_is_evicted(cann, tmp_path, monkeypatch):
    """`dump_graphs` writes a listing whenever a plan is made."""
    monkeypatch.chdir(tmp_path)
    checked = Checked(cann, dense_layer(), options={"dump_graphs": "1"})

    def is_planned(rows):
        checked.run(x=floats(rows, 16))
        listings = list(tmp_path.glob("epforge_*.txt"))
        for listing in listings:
            listing.unlink()
        return bool(listings)

    sizes = range(1, PLANS_KEPT + 1)
    assert all(is_planned(rows) for rows in sizes)
    assert not any(is_planned(rows) for rows in [*sizes, 1])
    assert is_planned(PLANS_KEPT + 1)
    assert not is_planned(1)
    assert is_planned(2)


@pytest.mark.emulated
def test_shape_arithmetic_launches_nothing(cann, emulator):
    model = parse("""(float[n, m, 4] x) => (y) <int64[1] first = {0}, int64[1] second = {1},
                                               int64[1] rest = {-1}> {
        dims = Shape(x)
        n = Gather(dims, first)
        m = Gather(dims, second)
        rows = Mul(n, m)
        target = Concat<axis = 0>(rows, rest)
        flat = Reshape(x, target)
        y = Softmax(flat)
    }""")
    checked = Checked(cann, model)
    with counting(emulator) as counts:
        checked.run(x=floats(2, 3, 4))
    assert counts["launches"] == counts["calls.aclnnSoftmax"] == 1
