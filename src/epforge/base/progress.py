"""Tells what is going on, on standard error: a live line on a terminal, else plain lines."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import rich.progress

_SECONDS_BETWEEN_PLAIN_LINES = 3


class Progress:
    def __init__(self, *, verbose: bool = False) -> None:
        self.verbose = verbose
        self.log: Path | None = None
        self._display: rich.progress.Progress | None = None
        self._last_line_at = time.monotonic()

    def start_log(self, path: Path) -> None:
        path.write_bytes(b"")
        self.log = path

    def say(self, line: str) -> None:
        self._write_log(line)
        self.show(line)

    def record(self, line: str) -> None:
        """Log a line that is shown only with --verbose."""
        self._write_log(line)
        if self.verbose:
            self.show(line)

    def show(self, line: str) -> None:
        # While the live line is up, rich stands in for sys.stderr and prints above it.
        print(line, file=sys.stderr, flush=True)
        self._last_line_at = time.monotonic()

    @contextmanager
    def following_log(self) -> Iterator[None]:
        """With --verbose, show what a stage appends to the log by itself."""
        start = self.log.stat().st_size if self.log else 0
        yield
        if self.verbose and self.log:
            self.show(self.log.read_bytes()[start:].decode(errors="replace").rstrip())

    @contextmanager
    def step(self, title: str) -> Iterator[None]:
        if self.verbose or self._display or not sys.stderr.isatty():
            self.say(title)
            yield
            return
        self._write_log(title)
        self._display = _live_display()
        self._display.add_task(title, total=None, count="")
        try:
            with self._display:
                yield
        finally:
            self._display = None

    def advance(self, done: int, total: int, activity: str) -> None:
        count = f"[{done}/{total}]"
        if self._display:
            task = self._display.task_ids[0]
            self._display.update(task, completed=done, total=total, count=count)
        elif time.monotonic() - self._last_line_at > _SECONDS_BETWEEN_PLAIN_LINES:
            self.show(f"{count} {activity}")

    def _write_log(self, line: str) -> None:
        if self.log:
            with self.log.open("a", encoding="utf-8", errors="surrogateescape") as file:
                file.write(line + "\n")


def _live_display() -> "rich.progress.Progress":
    from rich import progress
    from rich.console import Console

    return progress.Progress(
        progress.SpinnerColumn("line"),
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TextColumn("{task.fields[count]}", markup=False),
        progress.TimeElapsedColumn(),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
    )
