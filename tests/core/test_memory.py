"""The offsets of a plan's values in its arena."""

import itertools
import random

import pytest

pytestmark = pytest.mark.native

#: The toy backend's.
ALIGNMENT, TAIL = 16, 4


def offsets_of(core, text):
    lines = core(text, "verify-planned memory").splitlines()
    return {name: int(offset) for name, offset in map(str.split, lines)}


def test_a_chain_takes_turns_in_two_places(core):
    steps = "".join(f"%v{i + 1}: float[4] = Neg(%v{i})\n" for i in range(5))
    offsets = offsets_of(core, f"input %v0: float[4]\n{steps}output %v5")
    assert offsets == {"v1": 0, "v2": 32, "v3": 0, "v4": 32, "arena": 64}


def test_an_output_that_nothing_reads_has_room_only_while_it_is_written(core):
    text = """
        input %x: float[6]
        %unread: float[3], %half: float[3] = Split(%x) Axis{axis=0}
        %next: float[3] = Neg(%half)
        %y: float[3] = Neg(%next)
        output %y
    """
    assert offsets_of(core, text) == {"unread": 0, "half": 16, "next": 0, "arena": 32}


def random_plan(choices):
    """Its text, and for each value that owns memory: its bytes, its first and its last step."""
    sizes, owners, spans = {"v0": 8}, {"v0": "v0"}, {}
    lines = ["input %v0: uint8[8]"]
    for step in range(30):
        kind = choices.choice(["Reshape", "Concat", "Concat", "Split"])
        inputs = choices.choices(
            list(sizes)[-6:], k=choices.randint(1, 3) if kind == "Concat" else 1
        )
        outputs = [
            f"v{len(sizes) + i}" for i in range(choices.randint(1, 3) if kind == "Split" else 1)
        ]
        for name in inputs:
            if owners[name] in spans:
                spans[owners[name]][2] = step
        for name in outputs:
            is_view = kind == "Reshape"
            sizes[name] = sizes[inputs[0]] if is_view else choices.randint(1, 200)
            owners[name] = owners[inputs[0]] if is_view else name
            if not is_view:
                spans[name] = [sizes[name], step, step]
        made = ", ".join(f"%{name}: uint8[{sizes[name]}]" for name in outputs)
        lines.append(f"{made} = {kind}(%{', %'.join(inputs)})")
    results = choices.sample(list(sizes), 2)
    for name in results:
        spans.pop(owners[name], None)
    return "\n".join([*lines, f"output %{', %'.join(results)}"]), spans


def test_values_that_live_at_once_never_overlap(core):
    for seed in range(40):
        text, spans = random_plan(random.Random(seed))
        offsets = offsets_of(core, text)
        arena = offsets.pop("arena")
        assert offsets.keys() == spans.keys()
        ends = {name: offsets[name] + size + TAIL for name, (size, _, _) in spans.items()}
        assert all(offset % ALIGNMENT == 0 for offset in offsets.values())
        assert max(ends.values()) <= arena < sum(size for size, _, _ in spans.values())
        for a, b in itertools.combinations(spans, 2):
            if spans[b][1] <= spans[a][2]:
                assert ends[a] <= offsets[b] or ends[b] <= offsets[a], (seed, a, b)
