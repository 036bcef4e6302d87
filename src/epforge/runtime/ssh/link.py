"""One run of the system's ssh, with a shell at its other end, and what to say when it fails."""

import os
import re
import select
import shutil
import tempfile
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import NoReturn

from epforge.base import programs
from epforge.base.errors import HostError
from epforge.base.progress import Progress
from epforge.base.text import printable
from epforge.runtime.ssh import agent

#: Starts each line of our own, among whatever the user's start-up files print.
MARK = "epforge-host:"
NO_ROOM = re.compile(r"No space left on device|Disk quota exceeded")

# As scp does, these undo what suits only an interactive login. None concerns keys or hosts.
_OPTIONS = (
    "ClearAllForwardings=yes",
    "ForwardAgent=no",
    "ForwardX11=no",
    "PermitLocalCommand=no",
    "RemoteCommand=none",
    "RequestTTY=no",
    "ServerAliveInterval=15",
)
_SSH_FAILED = 255
_PING_SECONDS = 5
_FAREWELL_SECONDS = 10


class Link:
    def __init__(self, destination: str, progress: Progress, stack: ExitStack) -> None:
        self.destination, self._progress = destination, progress
        #: For messages: what is going on, and the folder that epforge has on the other machine.
        self.stage, self.folder = "", ""
        if not (program := shutil.which("ssh")):
            raise HostError("--host needs ssh, which was not found.", "Install OpenSSH's client.")
        # A pipe would be held open by a master connection that stays in the background.
        self._complaints = stack.enter_context(tempfile.TemporaryFile("a+b"))  # noqa: SIM115
        self._shown = 0
        (their_input, self._input), (self._output, their_output) = os.pipe(), os.pipe()
        stack.callback(os.close, self._output)
        self._writing, self._closed = threading.Lock(), threading.Event()
        # The login shell may be of any family, so it gets no word that is the user's.
        options = [word for option in _OPTIONS for word in ("-o", option)]
        command = [program, *options, "--", destination, "exec /bin/sh"]
        try:
            running = programs.started(
                command, stdin=their_input, stdout=their_output, stderr=self._complaints
            )
            self._ssh = stack.enter_context(running)
        finally:
            os.close(their_input)
            os.close(their_output)
        stack.callback(self.finish)

    def write(self, content: bytes) -> None:
        """Raises `BrokenPipeError` if the other end has stopped reading."""
        with self._writing:
            agent.write_all(self._input, content)

    def read(self, size: int) -> bytes:
        return os.read(self._output, size)

    def ask_shell(self, script: str) -> str:
        """Returns the script's first marked line. A shell reads ahead, so nothing follows it."""
        with suppress(BrokenPipeError):
            self.write(os.fsencode(f"{{\n{script}\n}}\n"))
        return self.marked_line()

    def marked_line(self) -> str:
        line = b""
        while not (line.startswith(MARK.encode()) and line.endswith(b"\n")):
            line = b"" if line.endswith(b"\n") else line
            while not select.select([self._output], [], [], 0.2)[0]:
                self._show_complaints()  # ssh may be waiting for the user to touch a key.
            if not (byte := self.read(1)):
                self.fail()
            line += byte
        self._show_complaints()
        return os.fsdecode(line).removeprefix(MARK).removesuffix("\n")

    def start_pings(self) -> None:
        """From now on, frames are all that is written."""
        threading.Thread(target=self._ping, daemon=True).start()

    def _ping(self) -> None:
        while not self._closed.wait(_PING_SECONDS):
            with self._writing, suppress(OSError):
                # It must never block, or the lock would keep the link from being closed.
                if not self._closed.is_set() and select.select([], [self._input], [], 0)[1]:
                    os.write(self._input, agent.HEADER.pack(agent.PING, 0))

    def end_input(self) -> None:
        with self._writing:
            if not self._closed.is_set():
                self._closed.set()
                os.close(self._input)

    def finish(self) -> int | None:
        """The other end stops its processes and clears up when its input ends."""
        self.end_input()
        return programs.wait(self._ssh, _FAREWELL_SECONDS)

    def _new_complaints(self) -> list[str]:
        text = os.pread(self._complaints.fileno(), 2**16, self._shown)
        text = text[: text.rfind(b"\n") + 1]
        self._shown += len(text)
        return [printable(line) for line in text.decode(errors="replace").splitlines() if line]

    def _show_complaints(self) -> None:
        for line in self._new_complaints():
            self._progress.say(line)

    def fail(self) -> NoReturn:
        """Explain why the other end has gone."""
        status = self.finish()
        lines = self._new_complaints()
        if not self.stage:
            for line in lines[:-1]:  # Such as ssh's warning of a changed key.
                self._progress.say(line)
            everything = programs.text_of(self._complaints).strip().splitlines()
            reason = printable(everything[-1]) if everything else programs.describe_ending(status)
            raise HostError(
                f"Cannot reach {self.destination}: {reason}",
                "Check that `ssh DESTINATION` logs in to a Linux shell there.",
            )
        self._progress.record("\n".join(lines))
        if any(map(NO_ROOM.search, lines)):
            raise self.full_disk()
        if status in (None, _SSH_FAILED) or status < 0:
            raise HostError(
                f"The connection to {self.destination} was lost while {self.stage}.",
                " ".join([*lines[-1:], "Run the command again: what has arrived is kept."]),
            )
        raise self.problem(lines[-1] if lines else f"it {programs.describe_ending(status)}")

    def problem(self, reason: str) -> HostError:
        if NO_ROOM.search(reason):
            return self.full_disk()
        return HostError(
            f"{self.destination} failed while {self.stage}: {printable(reason)}",
            f"Remove {self.folder or 'its cache folder'} there, or choose another place with "
            "--host-dir.",
        )

    def full_disk(self) -> HostError:
        return HostError(
            f"The disk of {self.destination} became full while {self.stage}.",
            f"Free some room for {self.folder or 'its cache folder'} there, or choose another "
            "place with --host-dir.",
        )


@contextmanager
def linked(destination: str, progress: Progress) -> Iterator[Link]:
    with ExitStack() as stack:
        yield Link(destination, progress, stack)
