"""The machine on which libraries are loaded: this one, or the one that --host names."""

import os
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from epforge.base.locations import host_platform

_Answer = TypeVar("_Answer")


class Machine:
    """This machine. `epforge.runtime.ssh.machine` has the other kind."""

    #: As ssh takes it. It is empty for this machine.
    destination = ""

    @property
    def platform(self) -> str:
        return host_platform()

    def send(self, files: Iterable[Path]) -> None:
        """Make these files readable to later calls. Listing them may be slow, and is put off."""

    def call(
        self,
        function: Callable[..., _Answer],
        *arguments: object,
        fills: Path | None = None,
        verbatim: bool = False,
    ) -> _Answer:
        """Call a module's function on the machine.

        Each `Path` in `arguments` is one of ours, and what the function writes into the folder
        `fills` ends up in ours. Texts in the answer name our paths too, unless it is `verbatim`.
        """
        return function(*arguments)


HERE = Machine()


@dataclass(frozen=True)
class Identity:
    """What would give away whose machine it is."""

    users: tuple[str, ...] = ()
    hosts: tuple[str, ...] = ()
    homes: tuple[str, ...] = ()


def own_identity() -> Identity:
    import pwd  # A child under Wine imports this module, and Windows has no pwd.

    users = [os.environ.get(name, "") for name in ("USER", "LOGNAME", "SUDO_USER")]
    homes = [os.environ.get("HOME", "")]
    with suppress(KeyError):  # A container's user may have no entry.
        entry = pwd.getpwuid(os.getuid())
        users.append(entry.pw_name)
        homes.append(entry.pw_dir)
    homes += [os.path.realpath(home) for home in homes if home]
    name = os.uname().nodename
    return Identity(tuple(users), (name, name.partition(".")[0]), tuple(homes))
