"""The emulator's controls. They act on the whole process, whichever layout is loaded."""

import ctypes
from collections import Counter
from contextlib import contextmanager
from pathlib import Path

CORE = "libepforge_cann_emulator.so"

#: One of each family.
CHIPS = ("Ascend910B3", "Ascend910_9391", "Ascend310P3", "Ascend310B4", "Ascend910A")
A2, A3, P310, B310, FIRST_910 = CHIPS


class Control:
    def __init__(self, folder):
        """`folder` is a build's emulator/cann, or one of the layouts in it."""
        core = Path(folder, CORE)
        self._core = ctypes.CDLL(str(core if core.exists() else Path(folder).parent / CORE))
        self._core.EpforgeEmulatorGet.restype = ctypes.c_char_p
        self._core.EpforgeEmulatorSet.restype = ctypes.c_char_p
        self._core.EpforgeEmulatorReset.restype = None

    def get(self, name):
        text = self._core.EpforgeEmulatorGet(name.encode())
        if text is None:
            raise ValueError(f"{name}: there is no such setting")
        return text.decode()

    def set(self, **settings):
        for name, value in settings.items():
            if error := self._core.EpforgeEmulatorSet(name.encode(), str(value).encode()):
                raise ValueError(f"{name}: {error.decode()}")

    @contextmanager
    def settings(self, **settings):
        """Changes settings for the length of a block."""
        before = {name: self.get(name) for name in settings}
        try:
            self.set(**settings)
            yield self
        finally:
            self.set(**before)

    def counters(self):
        """The counters that are not 0. The others read as 0."""
        pairs = (line.split() for line in self.get("counters").splitlines())
        return Counter({name: int(value) for name, value in pairs if int(value)})

    def live(self):
        """What has not been released, by kind."""
        return {
            name.removeprefix("live."): value
            for name, value in self.counters().items()
            if name.startswith("live.")
        }

    def violations(self):
        """The messages of the first 100 broken rules since the last reset."""
        return self.get("violations").splitlines()

    def fail_call(self, number):
        """Fails the `number`th call from now, counting from 1. With 0, none."""
        self.set(fail_call=number)

    def failed_call(self):
        """The name of the call that `fail_call` has failed, or None if it has not come yet."""
        return self.get("failed_call") or None

    def reset(self):
        """Forgets violations and counts, but for those of live objects. Settings stay."""
        self._core.EpforgeEmulatorReset()
