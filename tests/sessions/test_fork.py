"""A forked child makes and runs sessions, or is told why it cannot."""

import pytest
from sessions.support import in_fork
from support.checks import Checked, error_or_none
from support.models import dense_layer, floats

pytestmark = pytest.mark.filterwarnings("ignore:.*use of fork:DeprecationWarning")


@pytest.mark.parametrize("inherited", [False, True], ids=["new session", "inherited session"])
def test_a_forked_child_works_or_learns_what_to_do(plugin, inherited):
    parent = Checked(plugin, dense_layer())
    parent.run(x=floats(3, 16))

    def child():
        def use():
            checked = parent if inherited else Checked(plugin, dense_layer())
            checked.run(x=floats(3, 16, seed=1))

        return error_or_none(use)

    message = in_fork(child)
    if plugin.devices[0].device.type.name == "CPU":
        assert message is None
    else:
        assert "forked after the provider was registered" in message
        assert "spawn" in message
    parent.run(x=floats(3, 16, seed=2))
