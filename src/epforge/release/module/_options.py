"""Turns provider options, as Python values or as the built-in provider spells them, into ours."""

import os
from collections.abc import Mapping
from typing import Any

from ._facts import FACTS

_OFF = ("", "0", "false", "False")


def as_texts(options: Mapping[str, Any]) -> dict[str, str]:
    """An option that is None keeps its default."""
    return {str(name): _text(value) for name, value in options.items() if value is not None}


def _text(value: Any) -> str:
    if isinstance(value, bool) or (isinstance(value, float) and value.is_integer()):
        return str(int(value))
    if isinstance(value, bytes | os.PathLike):
        return os.fsdecode(value)
    if isinstance(value, list | tuple | set | frozenset):
        return ",".join(map(_text, value))
    return str(value)


def translate(options: Mapping[str, str]) -> tuple[dict[str, str], list[str]]:
    """The options that the library gets, and the names of those that have no effect."""
    built_in = FACTS.built_in
    own, ignored = {}, []
    for name, value in options.items():
        if name in built_in.unsupported_options and value not in _OFF:
            raise ValueError(
                f"{FACTS.ep_name} cannot honour the option {name} of {built_in.name}, and "
                "ignoring it could change the results. Leave it out, or set it to 0."
            )
        if name in (*built_in.ignored_options, *built_in.unsupported_options):
            ignored.append(name)
        elif pair := built_in.translated_options.get(f"{name}={value}"):
            new_name, _, new_value = pair.partition("=")
            own[new_name] = new_value
        else:
            own[built_in.translated_options.get(name, name)] = value
    return own, ignored
