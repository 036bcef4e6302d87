"""From a bare shell on another machine to a running agent. It takes only sh, tar and coreutils."""

import shlex
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from epforge.base.errors import HostError
from epforge.base.progress import Progress
from epforge.base.text import printable
from epforge.fetch.sources import Sources
from epforge.runtime.ssh import agent
from epforge.runtime.ssh.link import MARK, Link, linked
from epforge.runtime.ssh.machine import RemoteMachine
from epforge.runtime.ssh.payload import Payload, find_payload

_PLATFORMS = {"Linux x86_64": "linux-x86_64", "Linux aarch64": "linux-aarch64"}
#: Enough to remove a damaged runtime, to send it anew, and to start it.
_CONNECTIONS = 3

_GREET = f"printf '\\n%s%s\\n' {MARK} \"$(uname -sm)\""
_DEFAULT_FOLDER = '"${EPFORGE_CACHE_DIR:-${XDG_CACHE_HOME:-$HOME/.cache}/epforge}"'
# What lies there is run, so the folder must not be another user's.
_ENTER = """
umask 077
root={folder}/remote
case $root in /*) ;; *) root=$PWD/$root ;; esac
LC_ALL=C mkdir -p "$root" || exit
[ -O "$root" ] || {{ printf '%s belongs to another user\\n' "$root" >&2; exit 1; }}
printf '%s%s\\n' {mark} "$root"
"""
# The end of the input is what ends the archive, so the agent needs another connection.
_START_OR_TAKE = """
if [ -d "$root/{name}" ]; then
  exec "$root/{name}/bin/python3" -I -X utf8 -c {loader} "$root/{name}"
fi
export LC_ALL=C
draft=$root/draft-$$
trap 'rm -rf "$draft"' EXIT
trap 'exit 1' HUP INT PIPE TERM
mkdir -p "$draft" && cd "$draft" || exit
echo {mark}missing
tar -xzf - || exit
mv {name} .. || [ -d ../{name} ] || exit
echo {mark}unpacked
exit
"""
_LOADER = f"import sys; print('{MARK}started', flush=True); exec(sys.stdin.buffer.read({{size}}))"


@contextmanager
def connect(
    destination: str, folder: str | None, sources: Sources, progress: Progress
) -> Iterator[RemoteMachine]:
    """`folder` takes the place of the other machine's ~/.cache."""
    source = Path(agent.__file__).read_bytes()
    for _ in range(_CONNECTIONS):
        # No live line here, because ssh may ask for a password.
        progress.say(f"Connecting to {destination}")
        with linked(destination, progress) as link:
            payload = find_payload(_platform_of(link), sources)
            link.stage = "making its cache folder"
            place = _DEFAULT_FOLDER if folder is None else shlex.quote(f"{folder}/epforge")
            link.folder = link.ask_shell(_ENTER.format(folder=place, mark=MARK))
            link.stage = "starting Python"
            loader = shlex.quote(_LOADER.format(size=len(source)))
            script = _START_OR_TAKE.format(name=payload.name, loader=loader, mark=MARK)
            if link.ask_shell(script) == "missing":
                _send_runtime(link, payload, sources, progress)
                continue
            with suppress(BrokenPipeError):
                link.write(source)
            machine = RemoteMachine(link, payload.target, progress)
            if machine.begin():
                yield machine
                return
    raise link.problem("the Python that it was sent does not stay whole")


def _platform_of(link: Link) -> str:
    system = link.ask_shell(_GREET)
    if system not in _PLATFORMS:
        raise HostError(
            f"{link.destination} is {printable(system) or 'a system without uname'}.",
            "--host needs Linux on x86_64 or aarch64.",
        )
    return _PLATFORMS[system]


def _send_runtime(link: Link, payload: Payload, sources: Sources, progress: Progress) -> None:
    archive = payload.archive(sources, progress)
    megabytes = -(-archive.stat().st_size // agent.CHUNK)
    link.stage = "sending Python and ONNX Runtime"
    title = f"Sending Python and ONNX Runtime to {link.destination}, once ({megabytes} MB)"
    with progress.step(title), archive.open("rb") as file, suppress(BrokenPipeError):
        for done in range(megabytes):
            progress.advance(done, megabytes, "MB")
            link.write(file.read(agent.CHUNK))
    link.end_input()
    link.marked_line()
