"""Saves one URL to a file, in a child process, for the reason given at `exit_without_shutdown`."""

import asyncio
import os
import signal
import subprocess
import sys
from pathlib import Path

from epforge.base.lifetime import die_with, exit_without_shutdown
from epforge.base.locations import python_path


def transfer(url: str, file: Path, stall_seconds: float) -> None:
    """Raises `ConnectionError`, with the reason in one line."""
    done = subprocess.run(
        [sys.executable, "-P", "-m", __name__, file, str(stall_seconds), str(os.getpid())],
        input=url,  # It may hold a password, and anyone can list a command's arguments.
        env={**os.environ, "PYTHONPATH": python_path(), "PYTHONIOENCODING": "utf-8"},
        capture_output=True,
        encoding="utf-8",
        errors="replace",
    )
    if done.returncode < 0:
        raise ConnectionError(f"the transfer was stopped ({signal.strsignal(-done.returncode)})")
    if done.returncode:
        said = (done.stdout or done.stderr).splitlines()
        raise ConnectionError(said[-1] if said else f"exit status {done.returncode}")


async def _receive(url: str, file: Path, stall_seconds: float) -> None:
    """A slow line may take its time, but one that has gone silent is given up."""
    from rattler.networking import Client
    from rattler.package_streaming import download_to_path

    file.touch()
    task = asyncio.create_task(download_to_path(Client.default_client(max_retries=2), url, file))
    while not task.done():
        size = file.stat().st_size
        await asyncio.wait([task], timeout=stall_seconds)
        if not task.done() and file.stat().st_size == size:
            raise TimeoutError(f"nothing arrived for {stall_seconds:g} s")
    task.result()


def _main(file: str, stall_seconds: str, parent: str) -> int:
    die_with(int(parent))
    try:
        asyncio.run(_receive(sys.stdin.read(), Path(file), float(stall_seconds)))
    except (OSError, RuntimeError) as error:
        # Standard error is left to tracebacks, which rattler's threads may write later.
        print((isinstance(error, OSError) and error.strerror) or str(error).splitlines()[0])
        return 1
    return 0


if __name__ == "__main__":
    exit_without_shutdown(lambda: _main(*sys.argv[1:]))
