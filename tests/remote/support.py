import re
import time
from contextlib import suppress
from pathlib import Path

from orchestrator.support import PATIENCE_SECONDS

#: Every shell and every parser of flags would make something else of it.
ODD = '-rack\'s "新" $(touch oops) `x` & * ~'


def processes_with(words):
    """The command lines of those whose command or environment has `words`."""
    found = []
    for folder in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            command = (folder / "cmdline").read_bytes()
            if str(words).encode() in command + (folder / "environ").read_bytes():
                found.append(command.replace(b"\0", b" ").decode(errors="replace"))
    return found


def wait_until_empty(find):
    deadline = time.monotonic() + PATIENCE_SECONDS
    while left := find():
        assert time.monotonic() < deadline, left
        time.sleep(0.05)


def sent(done):
    """The names of the files that a run with --verbose sent."""
    return sorted(Path(path).name for path in re.findall(r"^Sending (/.+)", done.stderr, re.M))
