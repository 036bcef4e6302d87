"""When CANN fails, the user gets an error that explains it, and nothing crashes or leaks."""

import itertools
import re

import numpy as np
import pytest
from cann.provider.support import left_behind, with_and_without_capture
from support.checks import Checked, error_of, error_or_none
from support.models import dense_layer, floats, parse

from epforge.conformance.tolerance import GRAPH_TOLERANCE
from epforge.smoke.plugin import NoDeviceError, open_on_cpu
from epforge.verify.compare import check_close

pytestmark = [pytest.mark.native, pytest.mark.emulated]

#: It needs each kind of CANN object: tensors, a list, an array, a scalar, weights and an arena.
SMALL_MODEL = """(float[1, 1, 3, 3] x, int64[1, 2] at) => (y) <float[1, 1, 1, 1] w = {0.5}> {
    filtered = Conv(x, w)
    sum = Add(filtered, x)
    joined = Concat<axis = 1>(sum, x)
    y = Gather<axis = 1>(joined, at)
}"""
FEEDS = {"x": floats(1, 1, 3, 3), "at": np.array([[1, -2]])}

#: A failure to release something, or to hand back the caller's context, leaves the result sound.
#: A destructor cannot raise, so it is logged.
MAY_ONLY_BE_LOGGED = re.compile(r"acl(rt|mdlRI)?(Destroy|Free|[GS]etCurrentContext).*")
#: The provider has another way for each of these, which its warning announces.
DETOURS = ("This CANN refuses a call", "Cannot ask CANN", "goes on without enable_cann_graph")
RETURNS_NO_CODE = re.compile(r"aclCreate.*|aclrtGetSocName")


def check_reported(call, message, log):
    if message is None:
        # Some versions of CANN refuse these as a rule, so that is no news.
        if call in ("aclSetAclOpExecutorRepeatable", "aclnnConvolutionGetWorkspaceSize"):
            return
        if any(detour in line and call in line for line in log.splitlines() for detour in DETOURS):
            return
        assert MAY_ONLY_BE_LOGGED.fullmatch(call), f"{call} failed without an error"
        assert f"{call} failed" in log
        return
    assert call in message
    if not RETURNS_NO_CODE.fullmatch(call):
        assert re.search(r"failed with \d{6}\b", message), message
        assert "planted failure" in message
    if call.startswith("aclnn"):
        assert "_node" in message


@with_and_without_capture
def test_each_call_from_opening_to_unloading_fails_in_turn(host, emulator, capfd, options):
    model = parse(SMALL_MODEL)
    [expected] = open_on_cpu(model).run(FEEDS)

    def attempt():
        try:
            cann = host.load()
        except NoDeviceError:
            raise RuntimeError(capfd.readouterr().err) from None
        session = cann.open(model, options=options, allow_cpu=True)
        for _ in range(3 if options else 1):
            np.testing.assert_allclose(session.run(FEEDS)[0], expected, rtol=1e-5)

    failed = set()
    for number in itertools.count(1):
        emulator.fail_call(number)
        message = error_or_none(attempt)
        host.unload()
        call = emulator.failed_call()
        assert (left_behind(emulator), emulator.violations()) == ({}, []), f"{call} failed"
        if call is None:
            break
        check_reported(call, message, capfd.readouterr().err)
        failed.add(call)
    assert message is None
    assert {"aclInit", "aclrtMalloc", "aclCreateTensorList", "aclnnCat", "aclrtFree"} <= failed
    assert ("aclmdlRIExecuteAsync" in failed) == bool(options)


@with_and_without_capture
@pytest.mark.parametrize("earlier_runs", [0, 1, 3])
def test_a_session_works_again_after_any_call_of_a_run_failed(
    cann, emulator, capfd, options, earlier_runs
):
    model = parse(SMALL_MODEL)
    [expected] = open_on_cpu(model).run(FEEDS)

    def run(session):
        check_close(session.run(FEEDS)[0], expected, GRAPH_TOLERANCE[cann.precision])

    for number in itertools.count(1):
        session = cann.open(model, options=options)
        for _ in range(earlier_runs):
            run(session)
        with emulator.settings(fail_call=number):
            message = error_or_none(run, session)
            call = emulator.failed_call()
        if call is None:
            break
        check_reported(call, message, capfd.readouterr().err)
        run(session)
        run(session)
    assert message is None
    assert number > 5


@pytest.mark.parametrize(("kernels", "code"), [("missing", 561112), ("other_chip", 561003)])
def test_a_missing_kernels_package_is_explained(cann, emulator, kernels, code):
    """LlamaFactory issue 3796."""
    session = cann.open(parse("(float[4] x) => (y) { y = Tanh(x) }"))
    with emulator.settings(kernels=kernels):
        message = error_of(session.run, {"x": floats(4)})
    for part in ("y_node", "aclnnTanhGetWorkspaceSize", str(code), "emulated aclnnTanh"):
        assert part in message
    hint = re.sub(r"the kernels package (is not installed|has nothing for)", "", message)
    assert "kernels package" in hint


def test_a_full_device_is_explained_and_the_session_survives(host, emulator):
    checked = Checked(host.load(memory_limit=4 * 2**20), dense_layer())
    for _ in range(2):
        message = error_of(checked.session.run, {"x": floats(30000, 16)})
        assert all(part in message for part in ("aclrtMalloc", "207001", "memory"))
        checked.run(x=floats(10, 16))


def test_pooled_blocks_are_given_up_before_the_device_counts_as_full(host):
    """Each run fits the device, but not next to the blocks that the runs before it left."""
    model = parse("(float[n] x) => (y) { y = Neg(x) }")
    checked = Checked(host.load(memory_limit=12 * 2**20), model)
    for size in range(300_000, 1_000_001, 100_000):
        checked.run(x=floats(size))


def test_a_failure_does_not_make_python_retry_on_the_cpu(cann, emulator):
    session = cann.open(dense_layer(), allow_cpu=True)
    session.ort.enable_fallback()
    with emulator.settings(kernels="missing"):
        assert "561112" in error_of(session.run, {"x": floats(2, 16)})
    assert cann.provider_name in session.ort.get_providers()
