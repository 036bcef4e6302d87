"""Ways for a process to end that native code cannot upset."""

import ctypes
import os
import signal
import sys
import traceback
from collections.abc import Callable
from typing import NoReturn

_PR_SET_PDEATHSIG = 1


def die_with(parent: int) -> None:
    # Only the kernel can end a process that hangs in a driver while it holds Python's lock.
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    if os.getppid() != parent:
        sys.exit("The parent process has ended.")


def exit_without_shutdown(main: Callable[[], int]) -> NoReturn:
    """Run `main` and exit, as a process must that awaits anything of rattler's.

    The thread that hands over the result may still be inside Python when the interpreter shuts
    down, and then crashes the process. There is no way to wait for it.
    """
    try:
        status = main()
        print(end="", flush=True)
    except (Exception, KeyboardInterrupt):
        traceback.print_exc()
        status = 1
    os._exit(status)
