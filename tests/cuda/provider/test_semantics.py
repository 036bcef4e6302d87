"""tests/semantics on the host double, where its own fixture finds no device."""

import pytest
from semantics.test_attention import *  # noqa: F403
from semantics.test_operators import *  # noqa: F403
from semantics.test_sequences import *  # noqa: F403
from semantics.test_types import *  # noqa: F403
from semantics.test_windows import *  # noqa: F403

pytestmark = [pytest.mark.emulated, pytest.mark.usefixtures("double")]


@pytest.fixture
def plugin(cuda):
    return cuda
