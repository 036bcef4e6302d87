"""A server's memory stays flat, however many shapes it sees."""

import os
import random
import resource
from pathlib import Path

import pytest
from cann.provider.support import left_behind, with_and_without_capture
from support.checks import Checked
from support.models import floats, ints, parse

pytestmark = [pytest.mark.native, pytest.mark.emulated]

#: Concat needs a tensor list (llama.cpp PR 16549 leaked them). Resize needs constants for each
#: shape, and Slice a plan for each value.
MODEL = """(float[1, 2, h, w] x, int64[1] start) => (y)
<float[4] scales = {1.0, 1.0, 1.5, 2.0}, int64[1] end = {1000}, int64[1] axis = {2}> {
    a = Tanh(x)
    joined = Concat<axis = 2>(a, x)
    large = Resize(joined, , scales)
    part = Slice(large, start, end, axis)
    y = Softmax(part)
}"""
LARGEST = 40


def resident_bytes():
    return int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize()


@with_and_without_capture
def test_a_thousand_runs_over_changing_shapes(host, emulator, options):
    checked = Checked(host.load(), parse(MODEL), options=options)
    choices = random.Random(0)

    def peaks(checked, runs):
        """The most that was alive of each kind, over `runs` runs. Each shape comes twice."""
        most = {}
        for _ in range(runs // 2):
            x = floats(1, 2, choices.randint(1, LARGEST), choices.randint(1, LARGEST))
            start = ints(choices.randrange(3))
            for _ in range(2):
                checked.run(x=x, start=start)
            most |= {kind: n for kind, n in emulator.live().items() if n > most.get(kind, 0)}
        return most

    checked.run(x=floats(1, 2, LARGEST, LARGEST), start=ints(0))
    early, resident = peaks(checked, 400), resident_bytes()
    late = peaks(checked, 1000)
    for kind, count in late.items():
        assert count <= 1.25 * early[kind], kind
    if not os.environ.get("EPFORGE_TEST_SANITIZE"):  # A sanitizer holds freed memory back.
        assert resident_bytes() - resident < 2 * 2**20

    del checked
    host.unload()
    assert left_behind(emulator) == {}


def test_sessions_give_back_what_they_took(cann, emulator):
    def use_a_session():
        Checked(cann, parse(MODEL)).run(x=floats(1, 2, 5, 5), start=ints(1))
        return emulator.live()

    after_the_first = use_a_session()
    for _ in range(20):
        assert use_a_session() == after_the_first
