"""Another library in the process, such as torch_npu, uses CANN too."""

import ctypes

import pytest
from cann.provider.support import upload
from support.checks import Checked, download
from support.models import dense_layer, floats

pytestmark = [pytest.mark.native, pytest.mark.emulated]

REPEAT_INITIALIZE = 100002


class Neighbour:
    """It holds a context, a stream and some memory, and expects to keep all three."""

    def __init__(self, folder, device, *, explicit_context):
        self._acl = ctypes.CDLL(str(folder / "libascendcl.so"))
        self._stream, self._memory = ctypes.c_void_p(), ctypes.c_void_p()
        assert self._acl.aclInit(None) in (0, REPEAT_INITIALIZE)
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
    its_own = emulator.live()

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
    assert emulator.live() == its_own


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
        assert emulator.live() == {}
    assert emulator.counters()["calls.aclFinalize"] == 0


KEPT_UNTIL_EXIT = []


def test_the_process_can_exit_with_a_session_and_a_tensor_alive(host):
    checked = Checked(host.load(), dense_layer())
    checked.run(x=floats(2, 16))
    KEPT_UNTIL_EXIT.extend([checked, upload(floats(3))])
