"""Ascend's memory, the emulator's counters and the emulated host, for the tests in this folder."""

import os
from collections import Counter
from contextlib import contextmanager

import numpy as np
import onnxruntime
import pytest

from epforge.smoke.plugin import NoDeviceError, load_plugin, unload_plugin
from providers.cann.ascend.chips import family_of

LIBRARY_DIR = "EPFORGE_CANN_LIBRARY_DIR"
HUAWEI = 0x19E5
CAPTURE = {"enable_cann_graph": "1"}

with_and_without_capture = pytest.mark.parametrize(
    "options", [{}, CAPTURE], ids=["launched", "captured"]
)


def is_a2_or_a3(cann):
    return family_of(cann.chip) in ("910b", "A3")


def on_device(shape, dtype="float32", device=0):
    create = onnxruntime.OrtValue.ortvalue_from_shape_and_type
    return create(list(shape), np.dtype(dtype).type, "npu", device, HUAWEI)


def upload(array, device=0):
    value = on_device(array.shape, array.dtype, device)
    onnxruntime.copy_tensors([onnxruntime.OrtValue.ortvalue_from_numpy(array)], [value])
    return value


@contextmanager
def counting(emulator):
    """Gives a Counter that, once the block has ended, holds what each counter grew by."""
    before, growth = emulator.counters(), Counter()
    yield growth
    growth.update(emulator.counters() - before)


def kernels(counts):
    """The operators among `counts` that were launched: "calls.aclnnAdd" as "Add"."""
    return {
        name.removeprefix("calls.aclnn"): count
        for name, count in counts.items()
        if name.startswith("calls.aclnn") and not name.endswith("GetWorkspaceSize")
    }


def left_behind(emulator):
    """What is alive, but for the device's default context, which lasts as long as the process."""
    assert emulator.counters()["calls.aclrtCreateContext"] == 0
    kept = ("contexts", "device_references")
    return {kind: count for kind, count in emulator.live().items() if kind not in kept}


class Host:
    """Sets up the emulator, then loads the provider on it. For a process of its own."""

    def __init__(self, built, folder, control):
        self.built = built
        #: The emulator's libraries, in the layout of CANN 8.1.
        self.folder = folder
        self._control = control
        control.set(soc="Ascend910B3", devices=1, visible_devices="")
        for name in ("ASCEND_HOME_PATH", "ASCEND_TOOLKIT_HOME"):
            os.environ.pop(name, None)
        os.environ[LIBRARY_DIR] = str(folder)

    def load(self, layout=None, **settings):
        self._control.set(**settings)
        if layout:
            os.environ[LIBRARY_DIR] = str(self.folder / layout)
        return load_plugin(self.built.library, self.built.provider_name)

    def unload(self):
        unload_plugin(self.built.library, self.built.provider_name)

    def why_no_device(self, capfd, **settings):
        """Loads the provider, which must offer no device, and returns what it logged."""
        capfd.readouterr()
        with pytest.raises(NoDeviceError):
            self.load(**settings)
        return capfd.readouterr().err
