"""How a session divides and replaces the device memory that it holds."""

import numpy as np
import onnx
import pytest
from cann.provider.support import counting, with_and_without_capture
from sessions.support import APART, SHARING, WEIGHT_BYTES, in_fork
from support.checks import Checked, error_or_none
from support.models import floats, parse

pytestmark = [pytest.mark.native, pytest.mark.emulated]

#: What CANN's documentation of aclrtMalloc asks for after each part of a divided allocation.
TAIL_BYTES = 32


@pytest.mark.parametrize("elements", [127, 128, 1024, 2048])
def test_each_weight_has_room_behind_it(cann, emulator, elements):
    names = [f"w{i}" for i in range(4)]
    parts = " ".join(f"{name}x = Mul(x, {name})" for name in names)
    model = parse(f"(float[1] x) => (y) {{ {parts} y = Concat<axis = 0>(w0x, w1x, w2x, w3x) }}")
    for seed, name in enumerate(names):
        model.graph.initializer.append(
            onnx.numpy_helper.from_array(floats(elements, seed=seed), name)
        )
    with counting(emulator) as counts:
        checked = Checked(cann, model)
    assert counts["live.device_bytes"] >= len(names) * (4 * elements + TAIL_BYTES)
    checked.run(x=floats(1))


@with_and_without_capture
def test_a_run_that_fits_a_fresh_session_fits_after_smaller_ones(cann, options):
    """The padded copy of the input is a temporary, and most of what the session holds."""
    model = parse("""(float[1, 1, n] x) => (y) {
        y = MaxPool<kernel_shape = [2], strides = [64], dilations = [2], pads = [1, 0]>(x)
    }""")

    def fits(limit, *lengths):
        checked = Checked(cann, model, options={"npu_mem_limit": str(limit), **options})
        return not any(error_or_none(checked.run, x=floats(1, 1, n)) for n in lengths)

    least = next(limit for limit in range(2**16, 2**22, 2**15) if fits(limit, 2**15))
    assert fits(least, 2**14, 2**14, 3 * 2**13, 2**15, 2**14)


def test_weights_beside_a_branch_s_external_constant_are_uploaded_once(cann, emulator, tmp_path):
    """ORT withholds such a constant, and then passes all of the branch's constants as inputs."""
    model = parse("""(float[1] x, bool flag) => (y) {
        y = If(flag) <
            then_branch = t () => (float[] p) { a = Mul(x, w)  b = Add(a, v)  p = ReduceMax(b) },
            else_branch = e () => (float[] q) { q = Neg(x) }>
    }""")
    x, w, v = floats(1), floats(2**16), floats(2**16, seed=1)
    model.graph.initializer.append(onnx.numpy_helper.from_array(w, "w"))
    model.graph.node[0].attribute[0].g.initializer.append(onnx.numpy_helper.from_array(v, "v"))
    onnx.save(model, tmp_path / "model.onnx", save_as_external_data=True)
    with counting(emulator) as counts:
        session = cann.open(tmp_path / "model.onnx", allow_cpu=True)
        for _ in range(3):
            (y,) = session.run({"x": x, "flag": np.array(True)})
    assert session.placement.cpu_nodes == ("If",)
    np.testing.assert_allclose(y, (x * w + v).max(), rtol=1e-6)
    assert counts["bytes.host_to_device"] // w.nbytes == 2


@pytest.mark.parametrize("kind", SHARING)
def test_a_weight_is_uploaded_once_for_all_partitions(cann, emulator, kind):
    with counting(emulator) as counts:
        session = cann.open(SHARING[kind]()[0], options=APART, allow_cpu=True)
    assert len(session.placement.partitions) > 4
    assert counts["live.device_bytes"] // WEIGHT_BYTES == 1


def test_the_tables_of_old_shapes_have_one_limit_for_all_partitions(cann, emulator):
    """Each plan of each partition has 2 MB of its own, so all of them would take 256 MB."""
    steps = " ".join(
        f"n{i} = Shape(x{i}) m{i} = Squeeze(n{i}) r{i} = Range(zero, m{i}, one) "
        f"y{i} = Add(x{i}, r{i}) x{i + 1} = Neg(y{i})"
        for i in range(8)
    )
    model = parse(f"(int64[n] x0) => (x8) <int64 zero = {{0}}, int64 one = {{1}}> {{ {steps} }}")
    checked = Checked(cann, model, options={"exclude_ops": "Neg"}, allow_cpu=True)
    assert len(checked.placement.partitions) == 8
    with counting(emulator) as counts:
        for extra in range(16):
            checked.run(x0=np.ones(2**18 + extra, np.int64))
    assert counts["live.device_bytes"] < 100 * 2**20


@pytest.mark.filterwarnings("ignore:.*use of fork:DeprecationWarning")
def test_a_forked_child_leaves_its_parent_s_device_alone(cann, emulator):
    # ORT's own pool of threads can hang when a forked child destroys it, so this session has none.
    sessions = [cann.open(parse("(float[4] x) => (y) { y = Neg(x) }"), timed_threads=1)]
    sessions[0].run({"x": floats(4)})

    def child():
        with counting(emulator) as counts:
            error_or_none(sessions[0].run, {"x": floats(4)})
            sessions.clear()
        return counts["calls"]

    assert in_fork(child) == 0
