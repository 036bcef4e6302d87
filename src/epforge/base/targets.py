"""The platforms that epforge builds for."""

from collections.abc import Iterable

from epforge.base.errors import UsageError
from epforge.base.locations import host_platform
from epforge.base.text import split_list, suggest

WINDOWS = "windows-x86_64"
LINUX_TARGETS = ("linux-x86_64", "linux-aarch64")
TARGETS = (*LINUX_TARGETS, WINDOWS)

_OTHER_SPELLINGS = {"arm64": "aarch64", "amd64": "x86_64", "x86-64": "x86_64"}


def parse_targets(words: Iterable[str] | None) -> list[str]:
    """What --target names, which is the host if it is not given."""
    if words is None:
        return [host_platform()]
    targets = []
    for word in split_list(words) or [""]:
        system = "windows" if word.startswith("windows-") else "linux"
        machine = word.removeprefix(f"{system}-")
        target = f"{system}-{_OTHER_SPELLINGS.get(machine, machine)}"
        if target not in TARGETS:
            raise UsageError(f"Unknown target {word!r}.", suggest(word, TARGETS, "targets"))
        targets.append(target)
    return sorted(set(targets), key=TARGETS.index)


def parse_target(text: str) -> str:
    [target, *others] = parse_targets([text])
    if others:
        raise UsageError("A build tree has one target.", "Run the command once for each.")
    return target


def machine_of(target: str) -> str:
    return target.partition("-")[2]


def is_foreign(target: str) -> bool:
    """Whether this host can run the target's programs only under QEMU or Wine."""
    return target != host_platform()


def is_windows(target: str) -> bool:
    return target == WINDOWS
