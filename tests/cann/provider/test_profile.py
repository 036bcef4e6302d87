"""A profile counts the calls that CANN gets for each node."""

import pytest
from cann.provider.support import counting
from sessions.test_profile import FEEDS, HAS_KERNELS, events_in, profiled, three_kernels

pytestmark = [pytest.mark.native, pytest.mark.emulated]


@pytest.mark.skipif(not HAS_KERNELS, reason="ORT 1.24 has no place for a plugin's events")
def test_the_calls_are_those_that_the_emulator_saw(a2, emulator, tmp_path):
    session = profiled(a2, three_kernels(), tmp_path)
    with counting(emulator) as counts:
        session.run(FEEDS)
    kernels = {e["name"]: e["args"] for e in events_in(session.ort.end_profiling(), "Kernel")}
    assert sum(int(each["calls"]) for each in kernels.values()) == counts["launches"]
    assert (kernels["s_node"]["calls"], kernels["s_node"]["bytes"]) == ("1", str(2 * 8 * 32 * 4))
