"""Another library in the process, such as torch_npu, uses CANN too."""

import ctypes

import pytest
from cann.provider.support import left_behind, upload
from support.checks import Checked, download
from support.models import dense_layer, floats

pytestmark = [pytest.mark.native, pytest.mark.emulated]

REPEAT_INITIALIZE = 100002


class Neighbour:
    """It holds a context, a stream and some memory, and expects to keep all three."""

    def __init__(self, folder, device=None, *, explicit_context=False):
        """Without a `device`, it adopts the thread's context, as torch_npu does before CANN 8.3."""
        self._acl = ctypes.CDLL(str(folder / "libascendcl.so"))
        self._stream, self._memory = ctypes.c_void_p(), ctypes.c_void_p()
        assert self._acl.aclInit(None) in (0, REPEAT_INITIALIZE)
        if device is not None:
            assert self._acl.aclrtSetDevice(device) == 0
        if explicit_context:
            assert self._acl.aclrtCreateContext(ctypes.byref(ctypes.c_void_p()), device) == 0
        assert self._acl.aclrtCreateStream(ctypes.byref(self._stream)) == 0
        assert self._acl.aclrtMalloc(ctypes.byref(self._memory), ctypes.c_size_t(4), 0) == 0
        self._context = self._current_context()

    def _current_context(self):
        context = ctypes.c_void_p()
        assert self._acl.aclrtGetCurrentContext(ctypes.byref(context)) == 0
        return context.value

    def check(self):
        assert self._current_context() == self._context
        size = ctypes.c_size_t(4)
        assert self._acl.aclrtMemcpy(self._memory, size, b"data", size, 1) == 0
        assert self._acl.aclrtSynchronizeStream(self._stream) == 0


@pytest.mark.parametrize(
    ("device", "explicit_context"),
    [(0, False), (0, True), (1, False)],
    ids=["same device", "own context", "other device"],
)
def test_a_library_that_came_first_is_undisturbed(host, emulator, device, explicit_context):
    """onnxruntime PR 26193: a second aclInit was taken for a failure."""
    emulator.set(devices=2)
    neighbour = Neighbour(host.folder, device, explicit_context=explicit_context)
    emulator.reset()
    its_own = left_behind(emulator)

    cann = host.load()
    neighbour.check()
    checked = Checked(cann, dense_layer())
    neighbour.check()
    checked.run(x=floats(2, 16))
    neighbour.check()
    tensor = upload(floats(3))
    neighbour.check()
    download(tensor)
    neighbour.check()
    del checked, tensor
    neighbour.check()
    host.unload()
    neighbour.check()
    assert left_behind(emulator) == its_own


def test_a_library_that_comes_second_may_adopt_the_threads_context(host):
    checked = Checked(host.load(), dense_layer())
    checked.run(x=floats(2, 16))
    neighbour = Neighbour(host.folder)
    neighbour.check()
    # Its stream belongs to the context that this call makes current on any thread.
    assert ctypes.CDLL(str(host.folder / "libascendcl.so")).aclrtSetDevice(0) == 0
    neighbour.check()
    checked.run(x=floats(2, 16, seed=1))
    neighbour.check()


def test_unloading_the_provider_spares_a_library_that_adopted_its_context(host):
    Checked(host.load(), dense_layer()).run(x=floats(2, 16))
    neighbour = Neighbour(host.folder)
    host.unload()
    neighbour.check()


def test_a_library_that_comes_and_goes_does_not_take_the_device_along(host):
    checked = Checked(host.load(), dense_layer())
    checked.run(x=floats(2, 16))
    acl = ctypes.CDLL(str(host.folder / "libascendcl.so"))
    assert acl.aclInit(None) == REPEAT_INITIALIZE
    assert acl.aclrtSetDevice(0) == 0
    assert acl.aclrtResetDevice(0) == 0
    checked.run(x=floats(2, 16, seed=1))


def test_the_provider_can_be_unloaded_and_loaded_again(host, emulator):
    for _ in range(3):
        Checked(host.load(), dense_layer()).run(x=floats(2, 16))
        host.unload()
        assert left_behind(emulator) == {}
    assert emulator.counters()["calls.aclFinalize"] == 0


KEPT_UNTIL_EXIT = []


def test_the_process_can_exit_with_a_session_and_a_tensor_alive(host):
    checked = Checked(host.load(), dense_layer())
    checked.run(x=floats(2, 16))
    KEPT_UNTIL_EXIT.extend([checked, upload(floats(3))])
