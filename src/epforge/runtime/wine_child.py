"""Stands for `python` in the command of a child process that is to run under Wine.

usage: wine_child.py WINE PYTHON.EXE [FLAG...] -c CODE [ARGUMENT...]

It runs twice, without epforge. On Linux it starts Wine, and in the Windows Python it runs CODE.
"""

import ctypes
import os
import select
import signal
import subprocess  # noqa: TID251
import sys

_PR_SET_PDEATHSIG = 1
_POLL_SECONDS = 0.05


def _end_with_parent() -> None:
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)


def _start_wine(wine: str, python: str, *words: str) -> None:
    _end_with_parent()
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent reports a Ctrl-C, and stops this.
    flags = ["-I", "-S", "-u", "-X", "utf8"]
    command = [wine, python, *flags, __file__, *words[words.index("-c") + 1 :]]
    # Under Wine 8, Python does not start if its output is a file. So pipes lead there.
    pipe = subprocess.PIPE
    process = subprocess.Popen(command, stdout=pipe, stderr=pipe, preexec_fn=_end_with_parent)
    assert process.stdout
    assert process.stderr
    sinks = {process.stdout.fileno(): sys.stdout.buffer, process.stderr.fileno(): sys.stderr.buffer}
    # Wine's own services hold the pipes open for longer, so their end is not waited for.
    while True:
        status = process.poll()
        ready = select.select(list(sinks), [], [], _POLL_SECONDS if status is None else 0)[0]
        if status is not None and not ready:
            sys.exit(status if status >= 0 else 128 - status)
        for source in ready:
            if data := os.read(source, 1 << 16):
                sinks[source].write(data.replace(b"\r", b""))
                sinks[source].flush()
            else:
                del sinks[source]


def _run_code(code: str, *arguments: str) -> None:
    # Wine takes Linux's paths as they are, but Python would split this list at semicolons.
    sys.path += os.environ["PYTHONPATH"].split(":")
    sys.argv = ["-c", *arguments]
    exec(code, {"__name__": "__main__"})


if __name__ == "__main__":
    (_run_code if os.name == "nt" else _start_wine)(*sys.argv[1:])
