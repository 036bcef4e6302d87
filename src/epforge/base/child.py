"""The one way to call a function in a child process, where a crash or a hang becomes an error.

Whatever loads a provider or a vendor's library runs in one. Arguments and answers are pickled.
"""

import copyreg
import importlib
import importlib.machinery
import importlib.util
import io
import os
import pickle
import re
import signal
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path, PosixPath
from typing import Any, TypeVar

from epforge.base import programs
from epforge.base.errors import CheckError, EpforgeError, HostError, UsageError
from epforge.base.locations import PACKAGE
from epforge.base.text import short

_Answer = TypeVar("_Answer")

# The child gets this very epforge, installed or not, and none of the packages that lie beside it.
_START = (
    "import sys; sys.path.insert(0, sys.argv[1]); import epforge; del sys.path[0];"
    "from epforge.base.child import _serve; _serve(*sys.argv[2:])"
)
#: Starts a line of the child's output that says what it does next.
_STAGE = "[epforge] "
_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
_SANITIZER_SUMMARY = re.compile(r"^SUMMARY: (.+)", re.MULTILINE)
_PR_SET_PDEATHSIG = 1

#: In a child whose output is captured, what it has announced. It is empty in any other process.
_stages: list[str] = []


class ChildError(CheckError):
    """The child did not end properly. The message is like "crashed (Aborted) while running vgg"."""


@dataclass(frozen=True)
class Reply:
    #: What the function returned, or all that it yielded before any failure.
    answers: list[Any]
    #: What it raised, or a `ChildError`.
    error: EpforgeError | OSError | None
    #: Negative for a signal, and None if it ran out of time.
    status: int | None
    output: str

    def result(self) -> Any:
        if self.error:
            raise self.error
        return self.answers[-1]

    def printed_since(self, stage: str) -> list[str]:
        lines = self.output.rpartition(_STAGE + stage)[2].splitlines()
        return [line for line in lines if line.strip() and not line.startswith(_STAGE)]

    @property
    def log(self) -> str:
        """The output, and the traceback of what was raised."""
        return self.output + "".join(getattr(self.error, "__notes__", ()))


@dataclass(frozen=True)
class Child:
    environment: Mapping[str, str] = field(default_factory=os.environ.copy)
    timeout: float | None = None
    python: Sequence[str] = (sys.executable,)
    #: Whether it prints where this process does. Otherwise its output is captured.
    shows_output: bool = False
    #: Whether the exit handlers of its libraries run, so that a crash in them is a failure.
    shuts_down: bool = True

    def call(self, function: str | Callable[..., object], *arguments: object) -> Reply:
        """A function that is slow to import can be given as "module:name"."""
        if callable(function):
            function = f"{function.__module__}:{function.__name__}"
        package = re.split(r"[.:]", function)[0]
        task = (
            function,
            package,
            [*sys.modules[package].__path__],
            self.shows_output,
            self.shuts_down,
        )
        with tempfile.TemporaryDirectory(prefix="epforge-") as folder:
            Path(folder, "task").write_bytes(pickle.dumps(task) + _for_any_python(arguments))
            command = [
                *self.python,
                "-P",
                "-c",
                _START,
                str(PACKAGE.parent),
                folder,
                str(os.getpid()),
            ]
            # A pipe could be held open by a daemon that a vendor's library starts.
            with Path(folder, "output").open("w+b") as file:
                sink = None if self.shows_output else file
                with programs.started(command, self.environment, stdout=sink, stderr=sink) as child:
                    status = programs.wait(child, self.timeout)
                output = _COLOUR.sub("", programs.text_of(file))
            answers = list(_unpickled(Path(folder, "answers")))
            ending = list(_unpickled(Path(folder, "ending")))
        error = ending[0] if ending else None
        # Without an ending, a library has called exit(0).
        if not error and (status != 0 or not ending):
            error = ChildError(self._describe_failure(status, output))
        return Reply(answers, error, status, output)

    def _describe_failure(self, status: int | None, output: str) -> str:
        ending = programs.describe_ending(status)
        ending += f" after {self.timeout:g} s" if status is None else ""
        if self.shows_output:
            return ending
        stage, _, printed = f"{_STAGE}starting\n{output}".rpartition(_STAGE)[2].partition("\n")
        detail = _SANITIZER_SUMMARY.findall(printed)[:1] or printed.strip().splitlines()[-1:]
        return short(": ".join([f"{ending} while {stage}", *(() if status is None else detail)]))


def probe(
    function: Callable[..., _Answer],
    *arguments: object,
    environment: Mapping[str, str] = os.environ,
    timeout: float = programs.TIMEOUT_SECONDS,
) -> _Answer:
    """Call a function that questions a vendor's library, which a bad driver can crash or hang.

    An `OSError` or `EpforgeError` of the function is passed on. Any other end is a `ChildError`.
    """
    child = Child(environment, timeout, shuts_down=False)
    answer: _Answer = child.call(function, *arguments).result()
    return answer


def announce(stage: str) -> None:
    """Say what the child does next, such as "running vgg", for the message of a failure."""
    if _stages:
        _stages.append(stage)
        print(_STAGE + stage, flush=True)


def mount_package(name: str, folders: Iterable[str]) -> None:
    """Make `folders` importable as the package `name`, unless there is one."""
    if name not in sys.modules:
        spec = importlib.machinery.ModuleSpec(name, None, is_package=True)
        spec.submodule_search_locations = list(folders)
        sys.modules[name] = importlib.util.module_from_spec(spec)


def import_function(name: str) -> Any:
    module, _, function = name.partition(":")
    return getattr(importlib.import_module(module), function)


def _for_any_python(value: object) -> bytes:
    """A path is pickled as its text, because its class differs between Pythons and systems."""
    pickler = pickle.Pickler(buffer := io.BytesIO())
    pickler.dispatch_table = copyreg.dispatch_table | {PosixPath: lambda p: (_path, (str(p),))}
    pickler.dump(value)
    return buffer.getvalue()


def _path(text: str) -> Path:
    return Path(text)


def _unpickled(path: Path) -> Iterator[Any]:
    # The writer can be killed at any point.
    with suppress(FileNotFoundError, EOFError, pickle.UnpicklingError), path.open("rb") as file:
        while True:
            yield pickle.load(file)


def _serve(folder: str, parent: str) -> None:
    _end_with(int(parent))
    task = _unpickled(Path(folder, "task"))
    function, package, folders, shows_output, shuts_down = next(task)
    mount_package(package, folders)
    if not shows_output:
        _stages.append("starting")
    error = None
    try:
        result = import_function(function)(*next(task))
        with Path(folder, "answers").open("wb") as answers:
            for answer in result if isinstance(result, Iterator) else [result]:
                pickle.dump(answer, answers)
                answers.flush()
    except Exception as raised:
        error = _for_the_parent(raised)
    Path(folder, "ending").write_bytes(pickle.dumps(error))
    if not shuts_down:
        os._exit(0)
    announce("shutting down")


def _end_with(parent: int) -> None:
    import ctypes

    # Only the kernel can end a process that hangs in a driver while it holds Python's lock.
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    if os.name == "posix" and os.getppid() != parent:  # Wine has its own process numbers.
        sys.exit("The parent process has ended.")
    if signal.getsignal(signal.SIGINT) != signal.SIG_IGN:
        signal.signal(signal.SIGINT, signal.SIG_DFL)  # The parent reports a Ctrl-C.


def _for_the_parent(raised: Exception) -> Exception:
    """Of a class that the parent need not import, with the traceback as a note."""
    import traceback

    error = raised
    if isinstance(raised, EpforgeError):
        kind = next(
            (each for each in (UsageError, HostError) if isinstance(raised, each)), CheckError
        )
        error = kind(raised.message, raised.hint)
    elif not isinstance(raised, OSError):
        stage = f" while {_stages[-1]}" if _stages else ""
        error = ChildError(short(f"failed{stage}: {type(raised).__name__}: {raised}"))
    error.add_note(traceback.format_exc())
    return error
