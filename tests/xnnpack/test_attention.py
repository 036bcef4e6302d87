"""The kernel of attention shares its heads and queries out to any number of threads."""

import pytest
from semantics.test_attention import SIZES, attention, feeds_of
from support.checks import Checked

pytestmark = pytest.mark.native


@pytest.mark.parametrize("threads", [1, 2, 4, 6])
def test_any_number_of_threads(xnnpack, threads):
    model = attention("Div", ["queries", "keys"])
    checked = Checked(xnnpack, model, options={"intra_op_num_threads": str(threads)})
    for sizes in SIZES:
        checked.run(**feeds_of(model, sizes))
