"""What tests/sessions asks of every provider, also where CUDA has only its double."""

import pytest
from sessions.support import APART, SHARING, WEIGHT_BYTES
from sessions.test_add_initializer import *  # noqa: F403
from sessions.test_fork import *  # noqa: F403
from sessions.test_shared_weights import *  # noqa: F403
from support.checks import Checked
from support.models import dense_layer, floats

pytestmark = pytest.mark.filterwarnings("ignore:.*use of fork:DeprecationWarning")


@pytest.fixture
def plugin(cuda):
    return cuda


@pytest.mark.emulated
@pytest.mark.parametrize("kind", SHARING)
def test_a_weight_is_on_the_gpu_once(cuda, double, kind):
    before = double.count("device bytes")
    session = cuda.open(SHARING[kind]()[0], options=APART, allow_cpu=True)
    assert len(session.placement.partitions) > 4
    assert (double.count("device bytes") - before) // WEIGHT_BYTES == 1


def test_ort_allocates_an_output_on_the_gpu(cuda):
    checked, x = Checked(cuda, dense_layer()), floats(3, 16)
    binding = checked.session.ort.io_binding()
    binding.bind_cpu_input("x", x)
    binding.bind_output(checked.session.ort.get_outputs()[0].name, "cuda")
    checked.session.ort.run_with_iobinding(binding)
    assert binding.get_outputs()[0].device_name() != "cpu"
    checked.compare(binding.copy_outputs_to_cpu(), x=x)
