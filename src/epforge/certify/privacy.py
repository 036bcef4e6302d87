"""Takes the names of users and hosts, and their home folders, out of a report."""

import re
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from epforge.runtime.machine import Identity

#: These hold words of ours or of the device, and must survive a user who is called "passed".
_FIXED = {"device", "group", "library_sha256", "operator", "provider", "ran_on", "status"}
_FIXED |= {"epforge", "last_case", "name", "onnxruntime", "reproducer"}
#: And these do, unless they are about a user's model. ONNX's cases are named like test_relu.
_OF_THE_SUITE = {"case", "flags"}
_ANY_HOME = r"/(?:home|Users)/[^/\s'\"`:,;)]+"


def anonymous(report: Any, identities: Sequence[Identity]) -> Any:
    homes = _any_of(home.rstrip("/") for each in identities for home in each.homes)
    hosts = _any_of(name for each in identities for name in each.hosts)
    users = _any_of(name for each in identities for name in each.users)
    # A name ends at any mark, as in alice_resnet.onnx, and at the letters of another script.
    word = r"(?<![A-Za-z0-9])(?:{})(?![A-Za-z0-9])"
    pattern = re.compile(
        rf"(?P<home>(?:{homes})(?![\w-]|\.\w)|{_ANY_HOME})"
        rf"|(?P<host>{word.format(hosts)})|(?P<user>{word.format(users)})"
    )
    stand_ins = {"home": "~", "host": "<host>", "user": "<user>"}
    return _mapped(report, lambda text: pattern.sub(lambda m: stand_ins[str(m.lastgroup)], text))


def _any_of(texts: Iterable[str]) -> str:
    longest_first = sorted(set(filter(None, texts)), key=len, reverse=True)
    return "|".join(map(re.escape, longest_first)) or "(?!)"


def _mapped(value: Any, change: Callable[[str], str]) -> Any:
    if isinstance(value, dict):
        fixed = _FIXED if value.get("group") == "models" else _FIXED | _OF_THE_SUITE
        return {k: each if k in fixed else _mapped(each, change) for k, each in value.items()}
    if isinstance(value, list | tuple):
        return [_mapped(each, change) for each in value]
    return change(value) if isinstance(value, str) else value
