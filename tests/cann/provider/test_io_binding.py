"""Tensors that stay on the device between runs."""

import numpy as np
import onnxruntime
import pytest
from cann.provider.support import counting, on_device, upload, with_and_without_capture
from support.checks import Checked, bind, download, error_of
from support.models import dense_layer, floats, ints, parse

pytestmark = pytest.mark.native


@pytest.mark.parametrize("dtype", ["float32", "float16", "int64", "uint8", "bool"])
@pytest.mark.parametrize("shape", [(3, 5), (), (0, 4)], ids=["matrix", "scalar", "empty"])
def test_a_tensor_goes_to_the_device_and_back(cann, dtype, shape):
    array = np.asarray(abs(floats(*shape) * 3).round()).astype(dtype)
    np.testing.assert_array_equal(download(upload(array)), array, strict=True)


def test_a_tensor_is_copied_within_the_device(cann):
    array = floats(3, 5)
    copy = on_device(array.shape)
    onnxruntime.copy_tensors([upload(array)], [copy])
    np.testing.assert_array_equal(download(copy), array)


@with_and_without_capture
def test_bound_tensors_are_read_and_written_in_place(cann, options):
    checked = Checked(cann, dense_layer(), options=options)
    inputs = [floats(3, 16, seed=seed) for seed in range(5)]
    pairs = [(upload(x), on_device((3, 16))) for x in inputs]
    for x, y in pairs:
        checked.session.ort.run_with_iobinding(bind(checked.session, {"x": x}, [y]))
    for array, (x, y) in zip(inputs, pairs, strict=True):
        checked.compare([download(y)], x=array)
        np.testing.assert_array_equal(download(x), array)


@with_and_without_capture
def test_a_state_is_fed_back_without_leaving_the_device(cann, options):
    model = parse("(float[4] x) => (float[4] y) { a = Sin(x) y = Add(a, x) }")
    session = cann.open(model, options=options)
    expected = floats(4)
    state, spare = upload(expected), on_device((4,))
    for _ in range(6):
        session.ort.run_with_iobinding(bind(session, {"x": state}, [spare]))
        state, spare = spare, state
        expected = expected + np.sin(expected)
    np.testing.assert_allclose(download(state), expected, rtol=1e-4)


@with_and_without_capture
def test_one_tensor_can_be_both_input_and_output(cann, options):
    model = parse("(float[3, 3] x) => (y) { a = Transpose(x) y = MatMul(a, x) }")
    checked = Checked(cann, model, options=options)
    for seed in range(3):
        state = upload(floats(3, 3, seed=seed))
        checked.session.ort.run_with_iobinding(bind(checked.session, {"x": state}, [state]))
        checked.compare([download(state)], x=floats(3, 3, seed=seed))


@with_and_without_capture
def test_ort_allocates_an_output_on_the_device_and_it_feeds_the_next_run(cann, options):
    model = parse("(float[n] x) => (float[n] y) { y = Sin(x) }")
    session, expected = cann.open(model, options=options), floats(5)
    state = upload(expected)
    for _ in range(3):
        binding = bind(session, {"x": state}, [])
        binding.bind_output("y", "cann")
        session.ort.run_with_iobinding(binding)
        [state], expected = binding.get_outputs(), np.sin(expected)
        assert state.device_name() != "cpu"
        np.testing.assert_allclose(binding.copy_outputs_to_cpu()[0], expected, rtol=1e-4)


def test_an_output_of_the_wrong_shape_is_an_error(cann):
    session = cann.open(dense_layer())
    binding = bind(session, {"x": upload(floats(3, 16))}, [on_device((2, 16))])
    assert "shape" in error_of(session.ort.run_with_iobinding, binding).lower()


def test_one_session_feeds_another(cann):
    first, second = (Checked(cann, dense_layer()) for _ in range(2))
    x, middle, y = upload(floats(2, 16)), on_device((2, 16)), on_device((2, 16))
    first.session.ort.run_with_iobinding(bind(first.session, {"x": x}, [middle]))
    second.session.ort.run_with_iobinding(bind(second.session, {"x": middle}, [y]))
    first.compare([download(middle)], x=floats(2, 16))
    second.compare([download(y)], x=download(middle))


def test_inputs_on_the_host_and_on_the_device_mix(cann):
    model = parse("""(float[6] x, float[6] z, int64[2] p) => (y) {
        sum = Add(x, z)
        y = Reshape(sum, p)
    }""")
    checked = Checked(cann, model)
    x, z = floats(6), floats(6, seed=1)
    for p in (ints(2, 3), ints(3, 2)):
        binding = bind(checked.session, {"x": upload(x), "p": upload(p)}, [])
        binding.bind_cpu_input("z", z)
        binding.bind_output("y")
        checked.session.ort.run_with_iobinding(binding)
        checked.compare(binding.copy_outputs_to_cpu(), x=x, z=z, p=p)


def test_a_tensor_on_the_device_feeds_a_node_on_the_cpu(cann):
    model = parse("(float[4] x) => (y) { a = Celu(x) b = Add(a, x) y = Celu(b) }")
    checked = Checked(cann, model, allow_cpu=True)
    assert checked.placement.provider_nodes == ("Add",)
    y = on_device((4,))
    checked.session.ort.run_with_iobinding(bind(checked.session, {"x": upload(floats(4))}, [y]))
    checked.compare([download(y)], x=floats(4))


def test_an_output_outlives_its_session(cann):
    session = cann.open(parse("(float[4] x) => (y) { y = Neg(x) }"))
    y = on_device((4,))
    session.ort.run_with_iobinding(bind(session, {"x": upload(floats(4))}, [y]))
    del session
    np.testing.assert_array_equal(download(y), -floats(4))


@pytest.mark.emulated
@with_and_without_capture
def test_a_bound_run_copies_nothing_to_or_from_the_host(cann, emulator, options):
    checked = Checked(cann, dense_layer(), options=options)
    y = on_device((3, 16))
    binding = bind(checked.session, {"x": upload(floats(3, 16))}, [y])
    for _ in range(3):
        checked.session.ort.run_with_iobinding(binding)
    with counting(emulator) as counts:
        checked.session.ort.run_with_iobinding(binding)
    assert counts["copies.host_to_device"] == counts["copies.device_to_host"] == 0
    assert (counts["allocations"], counts["synchronizations"]) == (0, 1)
    if not options:
        assert counts["copies.device_to_device"] == 0
    checked.compare([download(y)], x=floats(3, 16))
