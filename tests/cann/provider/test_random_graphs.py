"""Seeded tangles of data, shape arithmetic, views and CPU nodes, against ORT's CPU provider."""

import random

import pytest
from cann.provider.support import CAPTURE
from support.checks import Checked
from support.models import floats, ints, parse

pytestmark = pytest.mark.native

CONSTANTS = """<int64[1] first = {0}, int64[1] all = {-1}, int64[2] three = {3, 3},
    int64[2] one = {1, 1}, int64[2] origin = {0, 0}, int64[2] swap = {1, 0}>"""

#: Each makes `@`, from matrices `{a}` and `{b}` and a pair of small positive extents `{s}`.
MATRIX_STEPS = [
    "@ = Neg({a})",
    "@ = Celu({a})",  # On the CPU.
    "@ = Identity({a})",
    "@ = Transpose({a})",
    "@t = Tanh({a})  @ = Sub({a}, @t)",
    "@t = Tile({a}, {s})  @ = Slice(@t, origin, three)",
    "@ = Slice({a}, origin, {s})",
    "@m = ReduceMax({a})  @ = Add(@m, {b})",
    "@m = ReduceMean({a})  @ = Expand(@m, {s})",
    "@s = Shape({a})  @r = Gather(@s, swap)  @ = Reshape({a}, @r)",
    "@f = Cast<to = 1>({s})  @ = Unsqueeze(@f, first)",
    "@r = Reshape({a}, all)  @n = Gather({s}, first)  @g = Slice(@r, first, @n)"
    "  @ = Unsqueeze(@g, first)",
]
EXTENT_STEPS = [
    "@s = Shape({a})  @ = Min(@s, three)",
    "@m = Mod({s}, three)  @ = Add(@m, one)",  # Mod is on the CPU.
    "@ = Gather({s}, swap)",
    "@m = ReduceMax({s})  @ = Mul(@m, one)",  # Known only on the device.
    "@a = Add({s}, one)  @less = Less(@a, three)  @ = Where(@less, @a, one)",
]


def tangle(seed):
    rng = random.Random(seed)
    matrices, extents, lines = ["x"], ["given"], []
    for number in range(rng.randint(3, 16)):
        values, steps = rng.choice([(matrices, MATRIX_STEPS), (extents, EXTENT_STEPS)])
        a, b, s = rng.choice(matrices[-3:]), rng.choice(matrices), rng.choice(extents[-3:])
        lines.append(rng.choice(steps).replace("@", f"v{number}_").format(a=a, b=b, s=s))
        values.append(f"v{number}_")
    made = matrices[1:] + extents[1:]
    outputs = ", ".join(rng.sample(made, rng.randint(1, len(made))))
    body = "\n".join(lines)
    return parse(
        f"(float[n, m] x, int64[2] given) => (y, {outputs}) {CONSTANTS} {{ y = Abs(x) {body} }}"
    )


@pytest.mark.parametrize("seed", range(60))
def test_a_tangle_matches_the_cpu(cann, seed):
    options = CAPTURE if seed % 3 == 0 else {}
    checked = Checked(cann, tangle(seed), optimize=seed % 2 == 0, options=options, allow_cpu=True)
    assert any("Abs" in partition for partition in checked.placement.partitions)
    for run, (shape, given) in enumerate(
        [((2, 3), (1, 2)), ((2, 3), (3, 1)), ((4, 1), (2, 2))] * 2
    ):
        checked.run(x=floats(*shape, seed=run), given=ints(*given))
