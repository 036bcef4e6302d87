"""For the applications under test to import. It trusts nothing that a provider's module says."""

import ctypes
import os
from contextlib import contextmanager

import numpy as np
import onnxruntime as ort

CANN, OURS, CPU = "CANNExecutionProvider", "EpforgeCannExecutionProvider", "CPUExecutionProvider"
X = np.array([-1.5, 0, 2], np.float32)
Y = np.maximum(X, 0) + X


def recording():
    settings = ort.SessionOptions()
    settings.add_session_config_entry("session.record_ep_graph_assignment_info", "1")
    return settings


def recorded(session):
    """ORT's own record of the providers that got nodes. The session needs `recording`."""
    return {part.ep_name for part in session.get_provider_graph_assignment_info()}


def emulator(name):
    folder = os.environ["EPFORGE_CANN_LIBRARY_DIR"]
    get = ctypes.CDLL(f"{folder}/libepforge_cann_emulator.so").EpforgeEmulatorGet
    get.restype = ctypes.c_char_p
    return get(name.encode()).decode()


def count(name):
    return int(dict(line.split() for line in emulator("counters").splitlines()).get(name, 0))


def runs_on_npu(session):
    """Runs it, checks its numbers, and says whether the emulator computed anything."""
    before = count("launches")
    np.testing.assert_array_equal(session.run(None, {"x": X})[0], Y)
    assert not emulator("violations")
    return count("launches") > before


@contextmanager
def raises(*words):
    try:
        yield
    except Exception as error:
        message = " ".join([str(error), *getattr(error, "__notes__", [])])
        assert all(word in message for word in words), message
    else:
        raise AssertionError(f"No error said {words}")
