"""The `epforge` command: finds the subcommand, and turns every failure into a short message."""

import importlib
import io
import json
import os
import signal
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from types import ModuleType

from epforge import __version__
from epforge.base.errors import EpforgeError, HostError, UsageError
from epforge.base.text import suggest

_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


class Stopped(KeyboardInterrupt):
    """A signal asked us to end. It unwinds like Ctrl-C, so that children are stopped too."""

    def __init__(self, number: int) -> None:
        self.number = number


def main(argv: Sequence[str] | None = None) -> int:
    return run_guarded(_dispatch, sys.argv[1:] if argv is None else argv)


def run_guarded(command: Callable[[Sequence[str]], int], argv: Sequence[str]) -> int:
    """The one error boundary. Returns the exit status."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # As standard error is, in any locale.
    for number in _STOP_SIGNALS:
        if signal.getsignal(number) != signal.SIG_IGN:  # As under nohup.
            signal.signal(number, _stop)
    try:
        status = command(argv)
        sys.stdout.flush()
    except Stopped as stop:
        print("epforge: interrupted", file=sys.stderr)
        return 128 + stop.number
    except BrokenPipeError:
        # The reader has left. Python would complain again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 128 + signal.SIGPIPE
    except Exception as error:
        if os.environ.get("EPFORGE_TRACEBACK"):
            raise
        return show_error(_explain(error), as_json="--json" in argv)
    return status


def _stop(number: int, _frame: object) -> None:
    # Under nox, Ctrl-C arrives twice: from the terminal, and passed on. Cleaning up is brief.
    for each in _STOP_SIGNALS:
        signal.signal(each, signal.SIG_IGN)
    raise Stopped(number)


def _dispatch(argv: Sequence[str]) -> int:
    # Each module of epforge.cli.commands is a command, and only the one that runs is imported.
    names = sorted(path.stem for path in Path(__file__).with_name("commands").glob("[a-z]*.py"))
    if not argv:
        raise UsageError("No command was given.", suggest("", names, "commands"))
    if argv[0] in ("-h", "--help"):
        print("usage: epforge [--version] COMMAND [--help] ...\n\ncommands:")
        for name in names:
            print(f"  {name:{max(map(len, names))}}  {_command(name).__doc__}")
        return 0
    if argv[0] == "--version":
        print(f"epforge {__version__}")
        return 0
    if argv[0] not in names:
        raise UsageError(f"Unknown command {argv[0]!r}.", suggest(argv[0], names, "commands"))
    status: int = _command(argv[0]).main(argv[1:])
    return status


def _command(name: str) -> ModuleType:
    return importlib.import_module(f"epforge.cli.commands.{name}")


def _explain(error: Exception) -> EpforgeError:
    if isinstance(error, EpforgeError):
        return error
    if isinstance(error, OSError) and error.strerror:
        return HostError(
            f"{error.filename}: {error.strerror}." if error.filename else f"{error.strerror}.",
            "Check the path, its permissions and the room on its disk.",
        )
    if isinstance(error, ModuleNotFoundError):
        return HostError(f"{error}.", "Install epforge with its dependencies, or use ./nox.")

    import traceback

    place = traceback.extract_tb(error.__traceback__)[-1]
    return EpforgeError(
        f"Unexpected {type(error).__name__} at {place.filename}:{place.lineno}: {error}",
        "Set EPFORGE_TRACEBACK=1 for the details to put in a bug report.",
    )


def show_error(error: EpforgeError, *, as_json: bool = False) -> int:
    """Returns its exit status."""
    print(f"epforge: error: {error.message}", file=sys.stderr)
    if error.hint:
        print(error.hint, file=sys.stderr)
    if as_json:
        from epforge.build.report import failure_document

        print(json.dumps(failure_document(error), indent=2))
    return error.exit_status
